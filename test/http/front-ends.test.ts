import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js';
import { StreamableHTTPClientTransport as OlderTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { validate } from '@readme/openapi-parser';
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { packagePath } from '../../src/base/package.ts';
import { frontEndOf } from '../../src/policy/people.ts';
import { PRINCIPAL } from '../../src/policy/schema.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import { createCore } from '../../src/server/create-core.ts';
import { actingFor } from '../../src/server/http/acting.ts';
import { Agent, type Fields } from '../support/agent.ts';
import { atEnd } from '../support/cleanup.ts';
import { bearer, HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';

const acts_for = { user_header: 'X-User-Id', session_header: 'X-Session-Id', name_header: 'X-User-Name' };
const policy = {
  principals: {
    '*': { auditor: true },
    chat: { acts_for, operator: true, approver: true, limits: { memory_mb: 512 }, max_sessions: 3 },
    other: { acts_for },
  },
};
let installation: Installation;
let server: HttpServer;

beforeAll(async () => {
  installation = new Installation({ PYMCP_TOKENS: tokensOf('chat', 'other', 'ann') }, policy);
  server = await HttpServer.start(installation, { mode: 'sse' });
});

const as = (user: string, chat = '1') => ({ 'x-user-id': user, 'x-session-id': chat });

async function call(token: string, headers: object, tool: string, args: unknown = {}): Promise<Fields> {
  const answer = await server.fetch(token, `/api/tools/${tool}`, {
    method: 'POST',
    headers: { ...headers },
    body: JSON.stringify(args),
  });
  return { ...((await answer.json()) as Fields), http: answer.status };
}

test('each user of each front end, and each of their chats, has a sandbox of its own', {
  tags: ['promise-34'],
}, async () => {
  const run = (token: string, headers: object, code: string) => call(token, headers, 'execute_python', { code });
  expect(
    await run('chat', { ...as('ann'), 'x-user-name': 'Ann%20%C3%85s' }, "x = 1; open('f', 'w').write('a')"),
  ).toMatchObject({ session: 'chat-1' });
  const look = "import os; ['x' in dir(), os.path.exists('f')]";
  expect((await run('chat', as('ann'), look)).result_json).toEqual([true, true]);
  for (const [token, headers] of [
    ['chat', as('bob')],
    ['chat', as('ann', '2')],
    ['other', as('ann')],
    ['ann', as('ann')],
  ] as const)
    expect((await run(token, headers, look)).result_json).toEqual([false, false]);
  expect((await call('ann', as('ann'), 'list_sessions')).sessions).toMatchObject([{ name: 'default' }]);
  expect((await call('chat', as('ann'), 'inspect_session')).limits.memory_mb).toBe(512);

  const get = (path: string, user: string) => server.fetch('chat', path, { headers: as(user) });
  expect(await (await get('/api/sessions/chat-1/files/f', 'ann')).text()).toBe('a');
  expect((await get('/api/sessions/chat-1/files/f', 'bob')).status).toBe(404);
  expect((await get('/api/sessions?principal=chat/ann', 'bob')).status).toBe(403);
  expect(installation.audit().find(({ tool }) => tool === 'execute_python')).toMatchObject({
    principal: 'chat/ann',
    principal_name: 'Ann Ås',
    front_end: 'chat',
  });
});

test('a request that names no user is refused with the cause', { tags: ['promise-34'] }, async () => {
  const before = installation.audit().length;
  for (const [headers, cause] of [
    [{}, 'X-User-Id is missing or empty'],
    [as(''), 'X-User-Id is missing or empty'],
    [as('{{LIBRECHAT_USER_ID}}'), 'X-User-Id was never filled in'],
    [as('%7B%7BUSER_ID%7D%7D'), 'X-User-Id was never filled in'],
    [as('$USER_ID'), 'X-User-Id was never filled in'],
    [as('{user_id}'), 'X-User-Id was never filled in'],
    [as('undefined'), 'X-User-Id was never filled in'],
    [as('ann', '{{LIBRECHAT_BODY_CONVERSATIONID}}'), 'X-Session-Id was never filled in'],
  ] as const) {
    expect(await call('chat', headers, 'execute_python', { code: '1' })).toMatchObject({
      http: 403,
      error: { message: expect.stringContaining(cause) },
    });
    expect((await server.fetch('chat', '/api/sessions', { headers })).status).toBe(403);
  }
  const twice = await new Promise((resolve) =>
    request(
      `${server.origin}/api/sessions`,
      { headers: { ...bearer(tokenOf('chat')), 'x-user-id': ['a', 'b'] } },
      resolve,
    ).end(),
  );
  expect(twice).toMatchObject({ statusCode: 403 });
  expect((await server.fetch('chat', '/mcp', { headers: { 'last-event-id': '1' } })).status).toBe(403);
  for (const era of ['modern', 'older'] as const) {
    const agent = await server.connect('chat', { era });
    expect(agent.client.getInstructions()).toContain('leave `session` out');
    await expect(agent.python('1')).rejects.toThrow('X-User-Id is missing');
    await expect(agent.client.listResources()).rejects.toThrow('X-User-Id is missing');
  }
  const lines = installation.audit().slice(before);
  expect(
    new Set(lines.filter(({ principal }) => principal === 'chat').map(({ event, outcome }) => `${event} ${outcome}`)),
  ).toEqual(new Set(['login refused']));
});

test('no header gives a role, or the name of anyone else', { tags: ['promise-34'] }, async () => {
  const core = createCore(await loadSettings(new Installation().env, { policy, http: true }));
  atEnd(() => core.close());
  const user = fc.oneof(
    fc.string({ minLength: 1, maxLength: 200, size: 'max' }),
    fc.constantFrom('local', 'oidc:a', '../other/a', '*'),
  );
  const of = (id: string) => {
    try {
      return actingFor(core, core.profile('chat'), { headersDistinct: { 'x-user-id': [id] } } as never).profile;
    } catch {
      return fc.pre(false) as never;
    }
  };
  fc.assert(
    fc.property(user, user, (one, another) => {
      const { principal, operator, approver, auditor, actsFor } = of(one);
      expect([frontEndOf(principal), PRINCIPAL.test(principal), operator, approver, auditor, actsFor]).toEqual([
        'chat',
        false,
        false,
        false,
        false,
        undefined,
      ]);
      expect(principal).toMatch(/^\S{1,100}$/);
      expect(principal === of(another).principal).toBe(one === another);
    }),
  );
  for (const wrong of [{ principals: { '*': { acts_for } } }, { groups: { staff: { acts_for } } }])
    await expect(loadSettings({}, { policy: wrong })).rejects.toThrow('acts_for');
});

test.each([
  ['modern', StreamableHTTPClientTransport, '/mcp'],
  ['older', OlderTransport, '/mcp'],
  ['older', SSEClientTransport, '/sse'],
] as const)(
  "one connection carries several people's calls at once (%s, %#)",
  { tags: ['promise-34'] },
  async (era, Transport, path) => {
    const tagged: typeof fetch = (url, init) => {
      const [headers, user] = [new Headers(init?.headers), /#(\w+)/.exec(String(init?.body as string))?.[1]];
      if (user) headers.set('x-user-id', user);
      return fetch(url, { ...init, headers });
    };
    const requestInit = { headers: { ...bearer(tokenOf('other')), 'x-session-id': 'shared' } };
    const agent = await Agent.over(new Transport(new URL(path, server.origin), { requestInit, fetch: tagged }), {
      era,
    });
    const users = ['cy', 'di'];
    await Promise.all(users.map((user) => agent.value(`who = '${user}' #${user}`)));
    const turns = Array.from({ length: 20 }, (_, at) => users[at % 2]);
    expect(await Promise.all(turns.map((user) => agent.value(`who #${user}`)))).toEqual(turns);
  },
);

test("LibreChat's requests: discovery without a chat, and a connection for each turn", async () => {
  const { headers } = parse(readFileSync(packagePath('examples/librechat.yaml'), 'utf8')).mcpServers.python;
  const connect = (values: Record<string, string>) => {
    const text = JSON.stringify(headers)
      .replace('${PYMCP_CHAT_TOKEN}', tokenOf('other'))
      .replace(/\{\{LIBRECHAT_(\w+)\}\}/g, (whole, name: string) => values[name] ?? whole);
    const transport = new OlderTransport(new URL('/mcp', server.origin), {
      requestInit: { headers: JSON.parse(text) },
    });
    return Agent.over(transport, { era: 'older', name: '@librechat/api-client' });
  };
  const discovery = await connect({});
  await discovery.client.ping();
  expect(JSON.stringify((await discovery.client.listTools()).tools)).toContain("to use this chat's");
  await expect(discovery.python('1')).rejects.toThrow('never filled in');

  const USER_NAME = `b64:${Buffer.from('Marić').toString('base64')}`;
  const turn = {
    USER_ID: '684b3859202e1f4cae76b300',
    USER_NAME,
    BODY_CONVERSATIONID: '03debefd-6a50-438a-904d-1a806f82aa00',
  };
  const first = await connect(turn);
  const { url } = await first.must('request_upload');
  await first.client.close();
  expect((await fetch(`${url}in.txt`, { method: 'PUT', body: 'sent' })).status).toBe(200);
  const second = await connect(turn);
  expect(await second.value("open('in.txt').read()")).toBe('sent');
  expect(await (await fetch((await second.must('export_file', { path: 'in.txt' })).location)).text()).toBe('sent');
  expect(installation.audit()).toContainEqual(
    expect.objectContaining({ principal_name: 'Marić', session: `chat-${turn.BODY_CONVERSATIONID}` }),
  );
});

test('a person with too many old chats is told which to delete, and can', async () => {
  for (const chat of ['a', 'temporary:b', 'c']) await call('chat', as('eve', chat), 'create_directory', { path: 'd' });
  const run = () => call('chat', as('eve', 'd'), 'execute_python', { code: '1' });
  expect((await run()).error).toMatchObject({
    code: 'quota_exceeded',
    next_step: expect.stringMatching(/delete_session.*oldest are chat-a /),
  });
  expect((await call('chat', as('eve', 'd'), 'delete_session', { session: 'chat-a', confirm: true })).status).toBe(
    'ok',
  );
  expect((await run()).status).toBe('ok');
});

test('the tools over plain HTTP are those of MCP, with the same rules', async () => {
  const document = (await (await server.fetch('ann', '/openapi.json')).json()) as Fields;
  expect(await validate(structuredClone(document) as never)).toMatchObject({ valid: true });
  const { tools } = await (await server.connect('ann')).client.listTools();
  expect(
    Object.entries<Fields>(document.paths).map(([path, { post }]) => [
      path,
      post.requestBody.content['application/json'].schema,
    ]),
  ).toEqual(tools.map(({ name, inputSchema }) => [`/api/tools/${name}`, inputSchema]));
  expect((await server.fetch(undefined, '/openapi.json')).status).toBe(401);

  const plot = await call('ann', {}, 'execute_python', {
    code: "open('g', 'w').close(); import matplotlib.pyplot as p; p.plot([1]); p.show()",
  });
  expect(plot.pictures).toEqual([expect.stringMatching(/^data:image\/png;base64,iVBOR/)]);
  expect(await call('ann', {}, 'delete_file', { path: 'g' })).toMatchObject({
    http: 200,
    status: 'needs_confirmation',
  });
  expect((await call('ann', {}, 'delete_file', { path: 'g', confirm: true })).changes.deleted).toEqual(['g']);
  expect((await call('ann', {}, 'execute_python', { cod: '1' })).error.code).toBe('invalid_argument');
  expect(await call('ann', {}, 'execute_python', [])).toMatchObject({ http: 400 });
  expect(await call('ann', {}, 'execute_shell', { command: 'true' })).toMatchObject({
    http: 404,
    error: { message: expect.stringContaining('MCP_ALLOW_SYSTEM_ACCESS') },
  });
  expect((await server.fetch('ann', '/api/tools/list_jobs', { method: 'POST' })).status).toBe(200);
});
