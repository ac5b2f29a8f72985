import { spawn } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { packagePath } from '../../src/base/package.ts';
import { expectAppWorks } from '../support/apps.ts';
import { atEnd, folderWith } from '../support/cleanup.ts';
import { bearer, HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { finished } from '../support/finished.ts';
import { Installation, PYMCP } from '../support/installation.ts';
import { cached, pythonWith, run } from '../support/programs.ts';
import { certificate, freePort, listen } from '../support/servers.ts';
import { fromConda } from '../support/tools.ts';

const installation = new Installation({ PYMCP_TOKENS: tokensOf('ann'), MCP_ALLOW_SYSTEM_ACCESS: 'true' });
let server: HttpServer;
let env: NodeJS.ProcessEnv;
let withToken: string;

beforeAll(async () => {
  server = await HttpServer.start(installation);
  const node = await fromConda('node', ['nodejs=24']);
  const packages = ['@modelcontextprotocol/conformance@0.2.0-alpha.12', '@modelcontextprotocol/inspector@2.12.0'];
  const folder = await cached('mcp-tools', (prefix) =>
    run('npm', ['install', '--prefix', prefix, '--no-audit', '--ignore-scripts', ...packages]),
  );
  env = { ...process.env, PATH: `${node}:${folder}/node_modules/.bin:${process.env.PATH}` };
  // The conformance suite cannot send a token. This adds one, and changes nothing else.
  const proxy = await listen(
    (incoming, response) => {
      const onward = request(
        server.origin + incoming.url,
        {
          method: incoming.method,
          headers: [...incoming.rawHeaders, ...Object.entries(bearer(tokenOf('ann'))).flat()],
        },
        (answer) => {
          response.writeHead(answer.statusCode ?? 502, answer.rawHeaders).flushHeaders();
          answer.pipe(response);
        },
      );
      incoming.pipe(onward.on('error', () => response.destroy()));
      response.once('close', () => onward.destroy());
    },
    undefined,
    '127.0.0.1',
  );
  withToken = `${proxy.url}/mcp`;
});

async function conformance(scenario: string): Promise<{ status: string; errorMessage?: string }[]> {
  const folder = folderWith();
  await finished(
    spawn('conformance', ['server', '--url', withToken, '--scenario', scenario, '--output-dir', folder], { env }),
  );
  return JSON.parse(readFileSync(join(folder, readdirSync(folder)[0] ?? '', 'checks.json'), 'utf8'));
}

test.each([
  'server-initialize',
  'ping',
  'tools-list',
  'server-sse-multiple-streams',
  'dns-rebinding-protection',
  'server-session-lifecycle',
  'http-header-validation',
])('the conformance scenario %s passes', async (scenario) => {
  const checks = await conformance(scenario);
  expect(checks.filter(({ status }) => status === 'FAILURE')).toEqual([]);
  expect(checks.map(({ status }) => status)).toContain('SUCCESS');
});

test("the scenario server-stateless passes but for the checks that call the suite's own tools", async () => {
  const others = (await conformance('server-stateless')).filter(
    ({ errorMessage }) => !errorMessage?.includes('does not list the diagnostic tool'),
  );
  expect(others.filter(({ status }) => status === 'FAILURE')).toEqual([]);
  expect(others.length).toBeGreaterThanOrEqual(24);
});

test("the Inspector's strict lint is clean", async () => {
  const result = await finished(
    spawn('mcp-inspector', ['--cli', withToken, '--transport', 'http', '--method', 'tools/list', '--strict'], {
      env: { ...env, HOME: folderWith() },
    }),
  );
  expect(result).toMatchObject({ code: 0, stderr: '', stdout: expect.stringContaining('execute_shell') });
});

const PYTHON_CLIENT = `
import asyncio, os, sys
import httpx2 as httpx
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

async def main(*command):
    http = httpx.AsyncClient(headers={"authorization": "Bearer " + os.environ["PYMCP_TOKEN"]}, timeout=60, trust_env=False)
    stdio = StdioServerParameters(command=command[0], args=list(command[1:]), env=dict(os.environ))
    for transport in (streamable_http_client(os.environ["URL"], http_client=http), stdio_client(stdio)):
        async with Client(transport) as client:
            result = await client.call_tool("execute_python", {"code": "6 * 7"})
            print(len((await client.list_tools()).tools), result.structured_content["result"])

asyncio.run(main(*sys.argv[1:]))`;

test('the official Python client drives the server, on HTTP and on stdio', async () => {
  const python = join(await pythonWith('mcp-client', ['mcp>=2']), 'python');
  const variables = { ...installation.env, URL: `${server.origin}/mcp`, PYMCP_TOKEN: tokenOf('ann') };
  expect(await run(python, ['-c', PYTHON_CLIENT, process.execPath, PYMCP, 'serve'], { env: variables })).toBe(
    '27 42\n28 42\n',
  );
});

test('it works behind the example TLS proxy', async () => {
  const [tls, port, folder] = [certificate(), await freePort(), folderWith()];
  const url = `https://localhost:${port}`;
  const addresses = { PYMCP_PUBLIC_URL: url, PYMCP_PREVIEW_URL: `https://preview.localhost:${port}` };
  const behind = await HttpServer.start(new Installation({ PYMCP_TOKENS: tokensOf('ann'), ...addresses }));
  const site = readFileSync(packagePath('examples/nginx.conf'), 'utf8')
    .replaceAll('443', `127.0.0.1:${port}`)
    .replaceAll('example.net', 'localhost')
    .replaceAll(/\/etc\/ssl\/\w+\.pem/g, tls.file)
    .replaceAll(/\/etc\/ssl\/\w+\.key/g, tls.keyFile)
    .replaceAll(':3001', `:${behind.port}`);
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi']
    .map((kind) => `${kind}_temp_path ${folder}/${kind};`)
    .join('');
  writeFileSync(
    join(folder, 'nginx.conf'),
    `user root; daemon off; master_process off; pid ${folder}/pid; events {} http { access_log off; ${temporary}\n${site} }`,
  );
  const nginx = spawn(
    join(await fromConda('nginx', ['nginx']), 'nginx'),
    ['-e', 'stderr', '-c', join(folder, 'nginx.conf')],
    { stdio: 'inherit' },
  );
  atEnd(() => nginx.kill());

  const client = new Installation({ PYMCP_TOKEN: tokenOf('ann'), PYMCP_CA_FILE: tls.caFile });
  await expect
    .poll(async () => (await client.pymcp(['exec', 'print(input())', '--url', url], { input: 'echo\n' })).stdout)
    .toBe('echo\n');
  expect(
    (await client.pymcp(['cp', join(folderWith({ big: Buffer.alloc(5 << 20) }), 'big'), 's:', '--url', url])).code,
  ).toBe(0);
  const call = [
    '--cli',
    `${url}/mcp`,
    '--transport',
    'http',
    '--header',
    `Authorization: Bearer ${tokenOf('ann')}`,
    '--method',
    'tools/call',
    '--tool-name',
    'export_file',
    '--tool-arg',
    'path=big',
    'session=s',
  ];
  expect(
    await run('mcp-inspector', call, { env: { ...env, HOME: folder, NODE_EXTRA_CA_CERTS: tls.caFile } }),
  ).toContain(`${url}/links/`);
  for (const name of ['streamlit', 'gradio'] as const)
    await expectAppWorks((await behind.connect('ann')).in(name), name);
});
