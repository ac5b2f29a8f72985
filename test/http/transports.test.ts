import { once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { get, request } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeAll, describe, expect, test } from 'vitest';
import { folderWith } from '../support/cleanup.ts';
import { wheel } from '../support/distributions.ts';
import { containersOf } from '../support/engine.ts';
import { bearer, connectTo, HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { TestIndex } from '../support/index-server.ts';
import { Installation } from '../support/installation.ts';
import { exists } from '../support/probes.ts';

const PYMCP_TOKENS = tokensOf('ann', 'bob');
const clients = [{ era: 'modern' }, { era: 'older' }, { era: 'older', sse: true }] as const;
let installation: Installation;
let server: HttpServer;
let strict: HttpServer;
beforeAll(async () => {
  const index = await TestIndex.start([wheel('lib', '1.0')]);
  installation = new Installation(
    { PYMCP_TOKENS, PYMCP_INDEX_URL: index.url },
    { http: { max_body_mb: 1, slow_secs: 2, allowed_origins: ['https://app.example'] } },
  );
  server = await HttpServer.start(installation, { mode: 'sse' });
  strict = await HttpServer.start(new Installation({ PYMCP_TOKENS, PYMCP_POLICY: 'strict' }), { mode: 'sse' });
});

describe.each(clients)('the client %j', (options) => {
  test('runs code, gets progress, and cancels', async () => {
    const agent = await server.connect('ann', options);
    const cancel = new AbortController();
    const code = "import time; stopped = False\ntry: print('up'); time.sleep(99)\nfinally: stopped = True";
    await expect(agent.python(code, {}, { signal: cancel.signal, onprogress: () => cancel.abort() })).rejects.toThrow(
      /abort/i,
    );
    expect(await agent.value('stopped')).toBe(true);
  });

  test('is asked under strict', async () => {
    const answers = ['accept', 'decline'] as const;
    let asked = 0;
    const agent = await strict.connect('ann', {
      ...options,
      person: () => ({ action: answers[asked++] ?? 'cancel', content: { confirm: true } }),
    });
    expect((await agent.python('1+1')).result).toBe('2');
    expect((await agent.python('1+1')).error.code).toBe('confirmation_declined');
  });
});

test('a token is made at first start, for the owner alone, and only loopback is served', async () => {
  const fresh = new Installation();
  const own = await HttpServer.start(fresh);
  const token = (await fresh.pymcp(['token'])).stdout.trim();
  expect(statSync(join(fresh.stateDir, 'tokens')).mode & 0o777).toBe(0o600);
  expect(own.stderr).not.toContain(token);
  expect((await (await connectTo(own.origin, token)).call('list_jobs')).status).toBe('ok');
  expect((await fresh.pymcp(['exec', 'print(2)', '--mode', 'http', '--port', `${own.port}`])).stdout).toBe('2\n');
  expect((await fetch(`${own.origin}/sse`, { headers: bearer(token) })).status).toBe(404);
  expect(readFileSync('/proc/net/tcp', 'utf8')).toContain(
    `0100007F:${own.port.toString(16).toUpperCase()} 00000000:0000 0A`,
  );
});

test.each([
  [{ host: 'rebound.example' }, 403],
  [{ origin: 'https://other.example' }, 403],
  [{ origin: 'null' }, 403],
  [{ origin: 'https://app.example' }, 200],
  [{ host: 'localhost:9' }, 200],
])('the headers %j give %d', async (headers, status) => {
  const [response] = await once(
    get(`${server.origin}/api/sessions`, { headers: { ...bearer(tokenOf('ann')), ...headers } }),
    'response',
  );
  expect(response.resume().statusCode).toBe(status);
});

test('a body past the limit is refused before it is sent, and one that is not JSON by name', async () => {
  const unsent = request(`${server.origin}/mcp`, {
    method: 'POST',
    headers: { ...bearer(tokenOf('ann')), 'content-length': 2 << 20 },
  });
  unsent.on('error', () => {}).flushHeaders();
  expect((await once(unsent, 'response'))[0].statusCode).toBe(413);
  expect(await (await server.fetch('ann', '/mcp', { method: 'POST', body: '{' })).text()).toContain('not JSON');
});

test.each([
  ['its headers', 'POST /mcp HTTP/1.1\r\nHost: localhost\r\n'],
  [
    'its body',
    `POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ${tokenOf('ann')}\r\nContent-Length: 9\r\n\r\n{`,
  ],
])('a connection that stalls in %s is closed', async (_, begun) => {
  const socket = connect(server.port, '127.0.0.1');
  socket.write(begun);
  expect(await text(socket)).toContain(' 408 ');
});

test("a principal's unfinished bodies hold only so much", async () => {
  const headers = { ...bearer(tokenOf('ann')), 'content-length': 1 << 20 };
  const begun = Array.from({ length: 6 }, () =>
    request(`${server.origin}/mcp`, { method: 'POST', headers }).on('error', () => {}),
  );
  for (const each of begun) each.write(Buffer.alloc(900_000));
  expect((await Promise.race(begun.map((each) => once(each, 'response'))))[0].statusCode).toBe(429);
  for (const each of begun) each.destroy();
  await expect.poll(async () => (await (await server.connect('ann')).call('list_jobs')).status).toBe('ok');
});

test('the rate is limited for each principal', async () => {
  const limited = await HttpServer.start(new Installation({ PYMCP_TOKENS }, { http: { requests_per_minute: 3 } }));
  const statuses = [];
  for (const principal of ['ann', 'ann', 'ann', 'ann', 'bob'])
    statuses.push((await limited.fetch(principal, '/api/sessions')).status);
  expect(statuses).toEqual([200, 200, 200, 429, 200]);
});

test('/healthz answers without an engine, and /readyz only with one', async () => {
  const without = await HttpServer.start(new Installation({ PYMCP_DOCKER_HOST: 'unix:///absent.sock' }));
  const statuses = (each: HttpServer) =>
    Promise.all(['/healthz', '/readyz'].map(async (path) => (await each.fetch(undefined, path)).status));
  expect([await statuses(server), await statuses(without)]).toEqual([
    [200, 200],
    [200, 503],
  ]);
});

test('on SIGTERM it lets running work finish, begins none, and stops', async () => {
  const own = new Installation({ PYMCP_TOKENS });
  const draining = await HttpServer.start(own);
  const agent = await draining.connect('ann');
  const running = agent.python("import time; open('up', 'w').close(); time.sleep(4); 'finished'");
  await expect.poll(() => exists(agent, 'up')).toBe(true);
  draining.process.kill('SIGTERM');
  await expect.poll(async () => (await draining.fetch(undefined, '/readyz')).status).toBe(503);
  expect((await agent.python('1', { session: 'new' })).error.code).toBe('shutting_down');
  expect((await running).result_json).toBe('finished');
  await expect.poll(() => draining.process.exitCode).toBe(0);
  expect(await containersOf(own.id)).toEqual([]);
  for (const line of draining.stderr.trim().split('\n')) expect(JSON.parse(line)).toHaveProperty('level');
});

describe('the command line as a client', () => {
  const laptop = new Installation({ PYMCP_TOKEN: tokenOf('bob'), PYMCP_DOCKER_HOST: 'unix:///absent.sock' });

  test('runs, copies and lists through a running server', async () => {
    const folder = folderWith({
      'main.py': 'import lib, mine; print(lib.VERSION, mine.N, input())',
      'path/mine.py': 'N = 7',
      'r.txt': 'lib',
    });
    const more = ['--requirements', join(folder, 'r.txt'), '--pythonpath', join(folder, 'path')];
    const ran = await laptop.pymcp(
      ['run', join(folder, 'main.py'), ...more, '--mode', 'sse', '--port', `${server.port}`],
      { input: 'in\n' },
    );
    expect(ran).toMatchObject({ code: 0, stdout: '1.0 7 in\n' });
    const url = ['--url', `${server.origin}/mcp`];
    await laptop.pymcp(['cp', join(folder, 'r.txt'), 'remote:', ...url]);
    const executed = await laptop.pymcp(['exec', "open('r.txt').read()", '--session', 'remote', '--json', ...url]);
    expect(JSON.parse(executed.stdout).result_json).toBe('lib');
    await laptop.pymcp(['cp', 'remote:r.txt', join(folder, 'back'), ...url]);
    expect(readFileSync(join(folder, 'back'), 'utf8')).toBe('lib');
    expect((await laptop.pymcp(['sessions', ...url])).stdout).toMatch(/^NAME.*\nremote +bob .*\n$/);
    expect(await laptop.pymcp(['exec', '1', ...url], { env: { PYMCP_TOKEN: 'wrong' } })).toMatchObject({
      code: 125,
      stderr: expect.stringContaining('PYMCP_TOKEN'),
    });
  });

  test.each([
    ['y', 0, /^RAN/m],
    ['n', 125, /Nothing ran/],
  ])('asks on the terminal against a strict server (%s)', async (answer, exit, output) => {
    const child = laptop.spawnOnTerminal(['exec', 'print("ran".upper())', '--url', strict.origin]);
    let shown = '';
    child.stdout.on('data', (chunk) => (shown += chunk));
    await expect.poll(() => shown).toContain('[y/N]');
    child.stdin.write(`${answer}\n`);
    expect((await once(child, 'close'))[0]).toBe(exit);
    expect(shown).toMatch(output);
  });

  test('draws a progress bar on a terminal', async () => {
    const child = laptop.spawnOnTerminal([
      'cp',
      join(folderWith({ f: Buffer.alloc(1 << 20) }), 'f'),
      'remote:',
      '--url',
      server.origin,
    ]);
    expect(await text(child.stdout)).toMatch(/\[[#-]+\] \d+% of 1 MB/);
  });
});
