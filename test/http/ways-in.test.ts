// @module-tag slow
// The same operations through every way in: the same results, and the same lines in the audit log.
import { request } from 'node:http';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { beforeAll, describe, expect, test } from 'vitest';
import { createPymcp } from '../../src/index.ts';
import { socketFolder } from '../../src/sessions/control-socket.ts';
import type { Agent, Fields } from '../support/agent.ts';
import { atEnd } from '../support/cleanup.ts';
import { HttpServer, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';

const SECRET = 'hunter2-0123456789';
const ENV = { PYMCP_TOKENS: tokensOf('local'), PYMCP_PASS_ENV: 'KEY', KEY: SECRET };
const CODE = "import os; print(os.environ['KEY']); open('made.txt', 'w').write(os.environ['KEY'])";

interface Way {
  installation: Installation;
  run(session: string, code: string): Promise<Fields>;
  read(session: string, path: string): Promise<Fields>;
  list(): Promise<Fields>;
  remove(session: string): Promise<Fields>;
}

type Call = (tool: string, session: string, args: Fields) => Promise<Fields>;
type Send = (method: string, path: string, body?: string) => Promise<string>;

const byTools = (installation: Installation, call: Call): Way => ({
  installation,
  run: (session, code) => call('execute_python', session, { code, mode: 'subprocess' }),
  read: (session, path) => call('read_file', session, { path }),
  list: () => call('list_sessions', 'any', {}),
  remove: (session) => call('delete_session', session, { confirm: true }),
});

const byAgent = (installation: Installation, agent: Agent): Way =>
  byTools(installation, (tool, session, args) => agent.in(session).call(tool, args));

const byRoutes = (installation: Installation, send: Send): Way => ({
  installation,
  run: async (session, code) => {
    const lines = await send('POST', '/api/runs', JSON.stringify({ session, code, capture: true }));
    return JSON.parse(lines.trim().split('\n').at(-1) ?? '').result;
  },
  read: async (session, path) => {
    const answer = await send('GET', `/api/sessions/${session}/files/${encodeURIComponent(path)}`);
    return answer.startsWith('{') ? JSON.parse(answer) : { status: 'ok' };
  },
  list: async () => JSON.parse(await send('GET', '/api/sessions')),
  remove: async (session) => JSON.parse(await send('DELETE', `/api/sessions/${session}`)),
});

const ways: [name: string, via: string, open: (installation: Installation) => Promise<Way>][] = [
  ['MCP on stdio', 'stdio', async (own) => byAgent(own, await own.serve())],
  ['MCP on HTTP', 'http', async (own) => byAgent(own, await (await HttpServer.start(own)).connect('local'))],
  [
    'MCP resources',
    'stdio',
    async (own) => {
      const agent = await own.serve();
      const read = (session: string, path: string) =>
        agent.client.readResource({ uri: `workspace://${session}/${encodeURIComponent(path)}` }).then(
          ({ contents }) => ({ status: 'ok', content: (contents[0] as Fields).text }),
          ({ data }) => ({ status: 'failed', error: { code: data?.code ?? 'not_found' } }),
        );
      return { ...byAgent(own, agent), read };
    },
  ],
  [
    'the library',
    'library',
    async (own) => {
      const pymcp = await createPymcp({ env: own.env });
      atEnd(() => pymcp.close());
      const method = (tool: string) => tool.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
      return byTools(own, (tool, session, args) => (pymcp.session(session) as Fields)[method(tool)](args));
    },
  ],
  [
    'the routes on HTTP',
    'http',
    async (own) => {
      const server = await HttpServer.start(own);
      return byRoutes(own, async (method, path, body) => (await server.fetch('local', path, { method, body })).text());
    },
  ],
  [
    'the control socket',
    'cli',
    async (own) => {
      await (await own.serve()).must('list_sessions');
      const folder = socketFolder(own.stateDir);
      const socketPath = join(folder, readdirSync(folder)[0] ?? '');
      const send: Send = (method, path, body) =>
        new Promise((resolve) => request({ socketPath, method, path }, (answer) => resolve(text(answer))).end(body));
      return byRoutes(own, send);
    },
  ],
];

const failure = (code: string) => ({ status: 'failed', error: { code } });

/** In order, in one session. Each way names the tool in its own word, and a transfer has one more line. */
const steps: [what: string, act: (way: Way) => Promise<Fields>, result: Fields, lines: Fields[]][] = [
  [
    'a run, masked',
    (way) => way.run('s', CODE),
    { status: 'ok', session: 's', stdout: '[masked]\n', changes: { created: ['made.txt'] } },
    [{ event: 'call', session: 's', outcome: 'ok', code_sha256: expect.stringMatching(/^\w{64}$/) }],
  ],
  [
    'a run that raises',
    (way) => way.run('s', '1/0'),
    { status: 'raised', exception: { type: 'ZeroDivisionError' } },
    [{ event: 'call', session: 's', outcome: 'raised' }],
  ],
  [
    'a read',
    (way) => way.read('s', 'made.txt'),
    { status: 'ok' },
    [{ event: 'call', session: 's', path: 'made.txt', outcome: 'ok' }],
  ],
  [
    'a read of nothing, masked',
    (way) => way.read('s', SECRET),
    failure('not_found'),
    [{ event: 'call', session: 's', path: '[masked]', outcome: 'failed', error: 'not_found' }],
  ],
  [
    'a read outside',
    (way) => way.read('s', '/etc/passwd'),
    failure('path_outside_workspace'),
    [{ event: 'call', path: '/etc/passwd', outcome: 'failed', error: 'path_outside_workspace' }],
  ],
  [
    'a listing',
    (way) => way.list(),
    { status: 'ok', sessions: [{ name: 's', state: 'idle' }] },
    [{ event: 'call', outcome: 'ok' }],
  ],
  [
    'a deletion',
    (way) => way.remove('s'),
    { status: 'ok', session: 's', removed: ['container', 'workspace', 'history'] },
    [
      { event: 'confirmation', session: 's', by: 'confirm', outcome: 'allowed' },
      { event: 'call', session: 's', outcome: 'ok' },
    ],
  ],
  [
    'a deletion of nothing',
    (way) => way.remove('s'),
    failure('unknown_session'),
    [{ event: 'call', outcome: 'failed', error: 'unknown_session' }],
  ],
];

test.each(ways)('%s', async (_, via, open) => {
  const way = await open(new Installation(ENV));
  const trail = () => way.installation.audit().filter(({ event }) => event !== 'transfer');
  await expect.poll(() => trail().length).toBe(via === 'cli' ? 1 : 0);
  for (const [what, act, result, lines] of steps) {
    const before = trail().length;
    const got = await act(way);
    expect(got, what).toMatchObject(result);
    expect(JSON.stringify(got), what).not.toContain(SECRET);
    await expect
      .poll(() => trail().slice(before), { message: what })
      .toMatchObject(lines.map((line) => ({ principal: 'local', via, ...line })));
  }
});

describe('a run through /api/runs', () => {
  let server: HttpServer;
  const start = async (body: Fields) => {
    const response = await server.fetch('local', '/api/runs', { method: 'POST', body: JSON.stringify(body) });
    const events: Fields[] = [];
    void (async () => {
      for await (const line of createInterface(Readable.fromWeb(response.body as never)))
        if (line) events.push(JSON.parse(line));
    })();
    const next = async (key: string) => {
      await expect.poll(() => events.some((event) => key in event)).toBe(true);
      return events.find((event) => key in event)?.[key];
    };
    return next;
  };
  beforeAll(async () => {
    server = await HttpServer.start(new Installation({ ...ENV, PYMCP_POLICY: 'strict' }));
  });

  test('asks a masked question, is listed as a job, and can be cancelled as one', async () => {
    const next = await start({ code: `import time; key = '${SECRET}'; time.sleep(99)` });
    expect(await next('question')).toContain("key = '[masked]'");
    await server.fetch('local', `/api/runs/${await next('run')}/answer`, { method: 'POST', body: 'true' });
    await next('started');
    const agent = await server.connect('local');
    const { jobs } = await agent.must('list_jobs');
    expect(jobs).toMatchObject([{ kind: 'python', status: 'running', summary: expect.stringContaining('[masked]') }]);
    await agent.must('cancel_job', { job_id: jobs[0].job_id });
    expect(await next('result')).toMatchObject({ status: 'cancelled', job_id: jobs[0].job_id });
  });
});
