// @module-tag slow
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { eras } from '../support/agent.ts';
import { atEnd, folderWith } from '../support/cleanup.ts';
import { carelessApi } from '../support/api.ts';
import { HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { Installation, serve } from '../support/installation.ts';
import { EVERYTHING, FLAKY, filesystemServer } from '../support/mcp-servers.ts';
import { certificate, freePort } from '../support/servers.ts';

const flaky = { command: FLAKY, tools: ['*'], read_only: ['*'], timeout_secs: 3, max_mb: 1 };

test('a server that hangs, dies or says too much fails that call alone, and is started again', {
  tags: 'smoke',
}, async () => {
  const agent = await serve({}, { mcp_servers: { flaky, missing: { command: ['no-such-program'], tools: ['*'] } } });
  const seen = await agent.value(`
import mcp_tools, time
from concurrent.futures import ThreadPoolExecutor
from mcp_tools import flaky
def tried(tool, **arguments):
    try: return tool(**arguments)
    except mcp_tools.ToolError as error: return str(error)
pids = {flaky.pid()}
hanging = ThreadPoolExecutor().submit(tried, flaky.hang)
time.sleep(1.5)
said = [flaky.slow(), hanging.result()]
for tool in (flaky.die, flaky.flood):
    pids.add(flaky.pid()); said.append(tried(tool))
[*said, tried(flaky.pid, text='x' * (2 << 20)), tried(lambda: mcp_tools.missing), sorted({*pids, flaky.pid()})]`);
  const patterns = [
    /^done$/,
    /no answer in 3 s/,
    /flaky failed/,
    /larger than 1 MB/,
    /arguments are larger/,
    /missing failed.*ENOENT/,
  ];
  expect(seen).toEqual([
    ...patterns.map((each) => expect.stringMatching(each)),
    expect.objectContaining({ length: 4 }),
  ]);
  await agent.client.close();
  await expect.poll(() => seen.at(-1).filter((pid: string) => existsSync(`/proc/${pid}`))).toEqual([]);
});

test.each(eras)('under strict each call is put to the person of a %s client, with its arguments', async (era) => {
  const folder = folderWith({ a: 'a' });
  const asked: string[] = [];
  const person = (question: string) => ({
    action: asked.push(question) === 4 ? ('decline' as const) : ('accept' as const),
  });
  const installation = new Installation({}, { preset: 'strict', mcp_servers: { files: filesystemServer(folder) } });
  const result = await (await installation.serve({ era, person })).python(
    `from mcp_tools import files\nfiles.read_text_file('${folder}/a')\nfor name in 'bbc': files.write_file('${folder}/' + name, 'x')`,
    { confirm: true },
  );
  expect(result.exception.message).toContain('declined');
  expect(asked.slice(1)).toEqual(
    ['b', 'b', 'c'].map((name) => expect.stringMatching(`files.write_file[^]*${folder}/${name}"`)),
  );
  expect(readdirSync(folder)).toEqual(['a', 'b']);
});

test('HTTP servers of both protocol generations are called, with their headers', async () => {
  const port = await freePort();
  const older = spawn(EVERYTHING[0] ?? '', [...EVERYTHING.slice(1), 'streamableHttp'], {
    env: { PORT: `${port}` },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  atEnd(() => older.kill());
  await expect.poll(() => fetch(`http://127.0.0.1:${port}/`).then(Boolean, () => false)).toBe(true);
  const newer = await HttpServer.start(new Installation({ PYMCP_TOKENS: tokensOf('ann'), PYMCP_POOL_SIZE: '0' }));
  const all = { tools: ['*'], read_only: ['*'] };
  const mcp_servers = {
    older: { url: `http://127.0.0.1:${port}/mcp`, ...all },
    newer: { url: `${newer.origin}/mcp`, headers: { Authorization: 'Bearer ${ANN}' }, ...all },
  };
  const agent = await serve({ ANN: tokenOf('ann') }, { mcp_servers });
  expect(
    await agent.value("from mcp_tools import older, newer; [older.get_sum(1, 2), newer.list_jobs()['jobs']]"),
  ).toEqual([expect.stringContaining('is 3'), []]);
  older.kill();
  await once(older, 'exit');
  expect((await agent.python('older.get_sum(1, 2)')).exception.message).toContain('older failed');
});

test('principals have their own secrets, variables, servers and processes', {
  tags: ['smoke', 'promise-20'],
}, async () => {
  const tls = certificate();
  const api = await carelessApi(tls);
  const secret = (from_env: string) => ({ from_env, variable: 'KEY', hosts: [api.host] });
  const server = await HttpServer.start(
    new Installation(
      {
        PYMCP_TOKENS: tokensOf('ann', 'bob', 'eve'),
        PYMCP_CA_FILE: tls.caFile,
        A: 'anns-key',
        B: 'bobs-key',
        PASSED: 'passed-to-most',
      },
      {
        network: { allow_hosts: [api.host], pass_env: ['PASSED'] },
        secrets: { ANNS: secret('A'), BOBS: secret('B') },
        mcp_servers: { flaky },
        principals: {
          ann: { secrets: ['ANNS'], mcp_servers: ['flaky'] },
          bob: { secrets: ['BOBS'], mcp_servers: ['flaky'], confirmation: 'ask' },
          eve: { pass_env: [] },
        },
      },
    ),
  );
  const code = `import os, requests, mcp_tools; requests.get('${api.url}', headers={'authorization': os.environ['KEY']}); [os.environ['KEY'], mcp_tools.flaky.pid()]`;
  const ann = await (await server.connect('ann')).value(code);
  expect((await (await server.connect('bob')).python(code)).error.code).toBe('confirmation_unavailable');
  const bob = await (await server.connect('bob', { person: () => ({ action: 'accept' }) })).value(code);
  const eve = await (await server.connect('eve')).python(
    `import os, requests; requests.get('${api.url}', headers={'authorization': '${ann[0]}'}); print(os.environ.keys() & {'KEY', 'PASSED'}, 'passed-to-m', end=''); import mcp_tools`,
  );
  expect(api.seen.map(({ authorization }) => authorization)).toEqual(['anns-key', 'bobs-key', ann[0]]);
  expect(ann[1]).not.toBe(bob[1]);
  expect(eve).toMatchObject({ stdout: 'set() passed-to-m', exception: { type: 'ModuleNotFoundError' } });
});

test('a server that is left frozen by a caller that gave up is started again, and its login is masked', async () => {
  const env = { GITHUB_PAT: 'pat-0123456789', DSN: 'host=db password=pw-0123456789', AUTH_ENABLED: 'true' };
  const agent = await serve({}, { mcp_servers: { flaky: { ...flaky, env, timeout_secs: 60 } } });
  const pid = await agent.value('from mcp_tools import flaky; flaky.pid()');
  expect((await agent.python('flaky.freeze()', { timeout_secs: 1 })).status).toBe('timeout');
  expect(await agent.value('import time; time.sleep(3); flaky.pid()')).not.toBe(pid);
  expect(await agent.value('flaky.settings()')).toMatch(/^\[masked\] host=db password=\[masked\] true$/);
});
