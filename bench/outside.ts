import { randomBytes } from 'node:crypto';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import type { Fields } from '../test/support/agent.ts';
import { folderWith } from '../test/support/cleanup.ts';
import { filesystemServer } from '../test/support/mcp-servers.ts';
import { certificate, listen } from '../test/support/servers.ts';
import { pymcp } from './client.ts';
import { benchInstallation } from './installation.ts';
import { check, interleave, type Row, row } from './measure.ts';
import { peakMegabytes } from './starts.ts';

const LARGE = randomBytes(64 << 20);
const WORK = {
  'A brokered request, on a kept connection': ['web.get(url)', 100],
  'A brokered request, on a new connection': ['requests.get(url, headers=key)', 10],
  'A brokered download of 64 MB': ["for _ in web.get(url + '/large', stream=True).iter_content(1 << 20): pass", 1],
  'A brokered upload of 64 MB': ['web.post(url, data=large)', 1],
} as const;

export async function broker(): Promise<Row[]> {
  const tls = certificate();
  const start = () =>
    listen(
      (request, response) => request.resume().on('end', () => response.end(request.url === '/large' ? LARGE : 'hello')),
      tls,
    );
  const [brokered, tunnelled] = [await start(), await start()];
  const policy = {
    network: { allow_hosts: [tunnelled.host], max_mb: 100_000 },
    secrets: { KEY: { from_env: 'REAL', hosts: [brokered.host] } },
  };
  const ours = await pymcp(
    {},
    benchInstallation(
      { PYMCP_CA_FILE: tls.caFile, REAL: 'a-key-0123456789abcdef', PYMCP_KEEP_VARIABLES: 'false' },
      policy,
    ),
  );
  const python = (code: string, globals?: Fields) => ours.call('execute_python', { code, globals });
  await python(
    "import os, requests, time\nkey, web, large = {'authorization': os.environ['KEY']}, requests.Session(), os.urandom(64 << 20)\nweb.headers.update(key)",
  );
  const rows = [];
  for (const [work, [code, times]] of Object.entries(WORK)) {
    const timedAt = (url: string) => async () =>
      (
        await python(
          `began = time.perf_counter()\nfor _ in range(${times}):\n    ${code}\n(time.perf_counter() - began) * 1000 / ${times}`,
          { url },
        )
      ).result_json;
    const seen = await interleave(7, { brokered: timedAt(brokered.url), tunnelled: timedAt(tunnelled.url) });
    rows.push(row(work, seen.brokered, 'A tunnelled one', seen.tunnelled, { times: 1.5 }));
  }
  return [
    ...rows,
    row("The server's peak memory in those", [peakMegabytes(ours.pid)], 'A fixed bound', [300], { times: 1 }, 'MB'),
  ];
}

/** Which five customers have the most open tickets? The model reads both files itself, or has code do it. */
export async function tools(): Promise<Row[]> {
  const tickets = Array.from({ length: 10_000 }, (_, id) => ({ id, customer: (id * id) % 499, open: id % 3 === 0 }));
  const customers = Array.from({ length: 500 }, (_, customer) => ({ customer, name: `Customer ${customer}` }));
  const folder = folderWith({ tickets: JSON.stringify(tickets), customers: JSON.stringify(customers) });
  const files = filesystemServer(folder);
  const direct = new Client({ name: 'bench', version: '1' });
  await direct.connect(
    new StdioClientTransport({ command: process.execPath, args: files.command.slice(1), stderr: 'ignore' }),
  );
  let read = 0;
  for (const name of ['tickets', 'customers'])
    read += ((await direct.callTool({ name: 'read_text_file', arguments: { path: `${folder}/${name}` } })) as Fields)
      .content[0].text.length;
  await direct.close();
  const ours = await pymcp({}, benchInstallation({}, { mcp_servers: { files } }));
  const found = await ours.call('execute_python', { code: "import mcp_tools; mcp_tools.search('read text file', 3)" });
  const answer = await ours.call('execute_python', {
    code: `import json, pandas as pd
tickets, customers = (pd.DataFrame(json.loads(mcp_tools.files.read_text_file(f'${folder}/{name}')['content'])) for name in ('tickets', 'customers'))
tickets[tickets.open].merge(customers).name.value_counts().head()`,
  });
  check(answer.result.includes('Customer'), answer);
  const seen = (found.text.length + answer.text.length) / 1024;
  return [
    row(
      'Text for the model, to filter and join 10,500 rows of another server',
      [seen],
      'Calling its tools directly',
      [read / 1024],
      undefined,
      'KB',
    ),
  ];
}
