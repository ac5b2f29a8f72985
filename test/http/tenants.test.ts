import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { wheel } from '../support/distributions.ts';
import { HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';
import { listen } from '../support/servers.ts';

// Each thing of ann's has this word in its name or its content. Bob has a session of the same name as hers.
const MARK = 'annsown';
const tokenFile = join(
  folderWith({ tokens: `\ufeff${tokensOf('ann', 'bob', 'root', 'leaver').replaceAll('\n', '\r\n')}` }),
  'tokens',
);
const share = join(folderWith({ [`${MARK}/f`]: MARK }), MARK);
let installation: Installation;
let server: HttpServer;
let ann: Agent;
let bob: Agent;
let api: string;
const anns = { job: '', link: '', run: '', conversation: '', sse: '' };

beforeAll(async () => {
  api = (await listen((_, response) => response.end(MARK))).host;
  const principals = {
    ann: { shares: [share], allow_hosts: [api] },
    bob: { max_live: 2, max_sessions: 3, limits: { memory_mb: 300 } },
    root: { operator: true },
  };
  const env = { PYMCP_TOKENS_FILE: tokenFile, MCP_ALLOW_SYSTEM_ACCESS: 'true' };
  installation = new Installation(env, { principals, sessions: { queue_secs: 1 } });
  server = await HttpServer.start(installation, { mode: 'sse' });
  [ann, bob] = [(await server.connect('ann')).in('work'), (await server.connect('bob')).in('work')];
  const { filename, content } = wheel(MARK, '1.0');
  await ann.write(filename, content);
  await ann.must('install_packages', { packages: [filename], confirm: true });
  await ann.write('file.py', `${MARK} = '${MARK}'`);
  await ann.call('execute_python', { script_path: 'file.py' });
  await ann.in(MARK).value('1');
  anns.job = (
    await ann.python(`print('${MARK}'); import time; time.sleep(999)`, { background: true, mode: 'subprocess' })
  ).job_id;
  anns.link = (await ann.must('export_file', { path: 'file.py' })).location;
  const firstChunk = async (response: Response) =>
    Buffer.from((await response.body?.getReader().read())?.value ?? '').toString();
  const run = await server.fetch('ann', '/api/runs', {
    method: 'POST',
    body: JSON.stringify({ code: 'input()', session: MARK }),
  });
  anns.run = /"run":"(\w+)"/.exec(await firstChunk(run))?.[1] ?? '';
  anns.sse = /sessionId=([\w-]+)/.exec(await firstChunk(await server.fetch('ann', '/sse')))?.[1] ?? '';
  anns.conversation = (await server.connect('ann', { era: 'older' })).client.transport?.sessionId ?? '';
  expect(Object.values(anns)).not.toContain('');
});

async function expectAnnUntouched(): Promise<void> {
  expect(await ann.value(`import ${MARK} as package; [${MARK}, open('file.py').read().count(${MARK})]`)).toEqual([
    MARK,
    2,
  ]);
  expect((await ann.call('get_job', { job_id: anns.job })).status).toBe('running');
}

test("no tool gives a second principal anything of the first's", async () => {
  const [path, confirm] = ['file.py', true];
  const attempts: Record<string, Fields> = {
    execute_python: {
      code: `import os; print(dir(), os.listdir(), os.listdir('/mnt'), __import__('urllib.request').request.urlopen('http://${api}').read())`,
    },
    execute_shell: { command: 'ls -R . /mnt /packages; cat *', confirm },
    get_job: { job_id: anns.job },
    list_jobs: {},
    cancel_job: { job_id: anns.job },
    analyze_code: { script_path: path },
    read_file: { path },
    edit_file: { path, old_text: ' = ', new_text: '' },
    export_file: { path },
    export_notebook: {},
    list_directory: {},
    search_files: { pattern: '.' },
    request_upload: {},
    undo: { confirm },
    delete_file: { path, confirm },
    write_file: { path, content: '', confirm },
    create_directory: { path: 'd' },
    install_packages: { requirements_path: path },
    uninstall_packages: { packages: ['six'], confirm },
    inspect_session: { include: ['variables', 'packages', 'checkpoints', 'executions'] },
    list_sessions: {},
    list_environments: {},
    health_check: {},
    get_metrics: {},
    fork_session: { name: 'copy' },
    reset_session: { confirm },
    delete_session: { confirm },
  };
  expect(Object.keys(attempts).sort()).toEqual((await bob.client.listTools()).tools.map(({ name }) => name).sort());
  for (const [tool, args] of Object.entries(attempts))
    expect(JSON.stringify(await bob.call(tool, args)), tool).not.toContain(MARK);
  expect((await bob.must('delete_session', { session: 'copy', dry_run: true })).preview).not.toContain(MARK);
  await bob.must('delete_session', { session: 'copy', confirm });
  expect((await bob.call('uninstall_packages', { packages: [MARK], confirm })).error.code).toBe('not_installed');
  expect((await bob.call('delete_session', { session: MARK, confirm })).error.code).toBe('unknown_session');
  await expectAnnUntouched();
});

test('nor does any resource', async () => {
  expect(JSON.stringify(await ann.client.listResources())).toContain(MARK);
  expect(JSON.stringify(await bob.client.listResources())).not.toContain(MARK);
  for (const uri of ['workspace://work/file.py', `workspace://${MARK}/`])
    await expect(bob.client.readResource({ uri })).rejects.toThrow(/not exist|no session/);
});

const rpc = (method: string, params = {}) => JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
const json = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };

/** Every route, aimed at something of ann's, with the status that bob gets. */
const routes = (): [method: string, path: string, status: number, init?: RequestInit][] => [
  ['GET', '/api/sessions', 200],
  ['GET', '/openapi.json', 200],
  ['POST', '/api/tools/list_sessions', 200, { headers: { 'x-user-id': 'ann' } }],
  ['GET', '/open-webui/files/list', 403, { headers: { 'x-user-id': 'ann', 'x-session-id': 'work' } }],
  ['GET', '/api/sessions?principal=ann', 403],
  ['POST', '/api/sessions/work/stop?principal=ann', 403],
  ['DELETE', '/api/sessions/work?principal=ann', 403],
  ['POST', `/api/sessions/${MARK}/stop`, 404],
  ['DELETE', `/api/sessions/${MARK}`, 404],
  ['GET', '/api/sessions/work/files/file.py?principal=ann', 404],
  ['GET', '/api/sessions/work/archive?principal=ann', 200],
  ['PUT', '/api/sessions/work/files/file.py?principal=ann', 200, { body: 'bob' }],
  ['PUT', '/api/sessions/work/archive?principal=ann', 200, { body: Buffer.alloc(1024) }],
  [
    'POST',
    '/api/runs',
    200,
    { body: JSON.stringify({ code: 'import os; os.listdir()', session: 'work', capture: true }) },
  ],
  ...['stdin', 'files', 'answer', 'interrupt'].map((what): [string, string, number] => [
    'POST',
    `/api/runs/${anns.run}/${what}`,
    404,
  ]),
  ['GET', '/metrics', 200],
  [
    'POST',
    '/mcp',
    404,
    { body: rpc('tools/call', { name: 'list_jobs' }), headers: { ...json, 'mcp-session-id': anns.conversation } },
  ],
  ['GET', '/mcp', 404, { headers: { ...json, 'mcp-session-id': anns.conversation } }],
  ['DELETE', '/mcp', 404, { headers: { ...json, 'mcp-session-id': anns.conversation } }],
  ['POST', `/messages?sessionId=${anns.sse}`, 404, { body: rpc('ping'), headers: json }],
];

test('nor does any route', async () => {
  for (const [method, path, status, init] of [...routes(), ['GET', anns.link, 404] as const]) {
    const response = await server.fetch('bob', path, { method, ...init });
    const body = (await response.text()).replace(`no session \\"${MARK}`, '');
    expect([response.status, body.includes(MARK), body.includes('"ann"')], `${method} ${path}`).toEqual([
      status,
      false,
      false,
    ]);
  }
  await expectAnnUntouched();
});

test.each([undefined, 'stranger'])(
  'with the token %s, no route, tool or resource gives anything',
  async (principal) => {
    const { tools } = await ann.client.listTools();
    const bodies = [
      ...tools.map(({ name }) => rpc('tools/call', { name })),
      ...['initialize', 'tools/list', 'resources/list', 'resources/read', 'prompts/list'].map((method) => rpc(method)),
    ];
    const all: ReturnType<typeof routes> = [...routes(), ['GET', '/sse', 0], ['GET', '/links/0123/x', 0]];
    for (const body of bodies) all.push(['POST', '/mcp', 0, { body, headers: json }]);
    for (const [method, path, , init] of all) {
      const response = await server.fetch(principal, path, { method, ...init });
      expect([response.status, response.headers.get('www-authenticate')], path).toEqual([401, 'Bearer realm="pymcp"']);
    }
    expect(installation.audit()).toContainEqual(
      expect.objectContaining({ event: 'login', outcome: 'refused', address: '127.0.0.1' }),
    );
  },
);

test('the policy gives each principal its own limits, hosts and shares', async () => {
  expect(await ann.must('inspect_session')).toMatchObject({
    shares: [`/mnt/${basename(share)}`],
    limits: { memory_mb: 2048 },
  });
  expect(await bob.must('inspect_session')).toMatchObject({ shares: [], limits: { memory_mb: 300 } });
  expect(await ann.value(`import urllib.request; urllib.request.urlopen('http://${api}').read().decode()`)).toBe(MARK);
});

test('a principal at its quota does not hold up another', async () => {
  for (const session of ['work', 'second'])
    await bob.python('import time; time.sleep(99)', { session, background: true });
  expect((await bob.python('1', { ephemeral: true })).error.code).toBe('at_capacity');
  expect((await ann.python('1', { ephemeral: true })).status).toBe('ok');
  for (const { job_id } of (await bob.must('list_jobs')).jobs) await bob.must('cancel_job', { job_id });
  await bob.in('third').value('1');
  expect((await bob.python('1', { session: 'fourth' })).error.code).toBe('quota_exceeded');
});

describe('files', () => {
  test('stream up and down', async () => {
    const body = randomBytes(20 << 20);
    expect((await server.fetch('ann', '/api/sessions/files/files/a%20b/big', { method: 'PUT', body })).status).toBe(
      200,
    );
    expect((await ann.in('files').python('1', { dry_run: true })).status).toBe('ok');
    const response = await server.fetch('ann', '/api/sessions/files/files/a%20b/big');
    expect(Buffer.from(await response.arrayBuffer()).equals(body)).toBe(true);
    expect((await server.fetch('ann', '/api/sessions/files/files/..%2fproc/1/environ')).status).toBe(403);
  });

  test("export_file's link works without a token, as a download, and for a short time", async () => {
    const response = await fetch(anns.link);
    expect([await response.text(), response.headers.get('content-disposition')]).toEqual([
      expect.stringContaining(MARK),
      expect.stringMatching(/^attachment/),
    ]);
    const brief = await HttpServer.start(
      new Installation({ PYMCP_TOKENS: tokensOf('ann') }, { http: { link_secs: 1 } }),
    );
    const { location } = await (await brief.connect('ann')).must('export_file', { path: '.' });
    await expect.poll(async () => (await fetch(location)).status).toBe(401);
  });
});

test("an operator sees everyone's metrics, and lists, stops and deletes anyone's sessions", async () => {
  const metrics = await (await server.fetch('root', '/metrics')).text();
  for (const part of [
    /pymcp_calls_total{.*principal="ann"/,
    /pymcp_sessions{.*principal="bob"/,
    /pymcp_failed_logins_total [1-9]/,
  ])
    expect(metrics).toMatch(part);
  const sessions = (...args: string[]) =>
    installation.pymcp(['sessions', ...args, '--url', server.origin], { env: { PYMCP_TOKEN: tokenOf('root') } });
  await sessions('stop', 'third', '--principal', 'bob');
  await sessions('delete', 'second', '--principal', 'bob');
  const { stdout } = await sessions();
  for (const line of [/third +bob +stopped/, /work +ann +busy/]) expect(stdout).toMatch(line);
  expect(stdout).not.toContain('second');
});

test('a token is revoked without a restart, and its links with it', async () => {
  const leaver = await server.connect('leaver', { era: 'older' });
  const { location } = await leaver.must('export_file', { path: '.' });
  writeFileSync(tokenFile, tokensOf('ann', 'newcomer'));
  await expect(leaver.call('list_jobs')).rejects.toThrow('unauthorized');
  expect([(await fetch(location)).status, (await server.fetch('newcomer', '/api/sessions')).status]).toEqual([
    401, 200,
  ]);
  expect(JSON.stringify(installation.audit()) + server.stderr).not.toContain('-token-');
});
