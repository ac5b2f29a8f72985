// The requests of Open WebUI, as its source has them. test/open-webui runs the real one.
import { validate } from '@readme/openapi-parser';
import { beforeAll, expect, test } from 'vitest';
import { packagePath } from '../../src/base/package.ts';
import type { Fields } from '../support/agent.ts';
import { volumesOf } from '../support/engine.ts';
import { HttpServer, tokensOf } from '../support/http.ts';
import { Installation, NO_POOL } from '../support/installation.ts';

let installation: Installation;
let server: HttpServer;

beforeAll(async () => {
  const env = { PYMCP_POLICY: packagePath('examples/chat-policy.yaml'), PYMCP_TOKENS: tokensOf('chat', 'plain') };
  installation = new Installation({ ...NO_POOL, ...env, PYMCP_DISK_MB: '64' });
  server = await HttpServer.start(installation);
});

function chat(user: string, id = 'c1') {
  const headers = { 'x-user-id': user, 'x-session-id': id };
  const send = (path: string, init: RequestInit = {}) =>
    server.fetch('chat', `/open-webui/${path}`, { ...init, headers });
  const json = async (path: string, init?: RequestInit) => (await (await send(path, init)).json()) as Fields;
  const post = (path: string, body: object) => json(path, { method: 'POST', body: JSON.stringify(body) });
  const upload = (name: string, content: string | Buffer) => {
    const body = new FormData();
    body.append('file', new File([content], name));
    return json('files/upload?directory=%2Fworkspace', { method: 'POST', body });
  };
  return { send, json, post, upload, python: (code: string) => post('api/tools/execute_python', { code }) };
}

test('it is found with no user, says that it has no terminal, and a chat that runs no code costs nothing', async () => {
  const start = async (path: string) => (await (await server.fetch('chat', `/open-webui/${path}`)).json()) as Fields;
  expect((await start('api/config')).features).toEqual({ terminal: false, notebooks: false, system: true });
  expect((await start('system')).prompt).toContain('display_file');
  const document = await start('openapi.json');
  expect(await validate(structuredClone(document) as never)).toMatchObject({ valid: true });
  expect(Object.keys(document.paths).filter((path) => /shell|display|^\/files/.test(path))).toEqual([
    '/api/tools/display_file',
  ]);

  const idle = chat('ann', 'idle');
  expect(await idle.json('files/cwd')).toMatchObject({ cwd: '/workspace' });
  expect(await idle.json('skills')).toEqual([]);
  expect((await idle.json('files/list?directory=/workspace')).entries).toEqual([]);
  expect((await idle.json('files/search?query=a')).results).toEqual([]);
  for (const path of ['read?path=AGENTS.md', 'view?path=a', 'serve/workspace/a.html'])
    expect((await idle.send(`files/${path}`)).status).toBe(404);
  expect(await volumesOf(installation.id)).toEqual([]);
});

test("an attachment lands in the chat's workspace, and a plot and a file come back", {
  tags: ['promise-34'],
}, async () => {
  const [ann, bob] = [chat('ann'), chat('bob')];
  const bytes = Buffer.from(Array.from({ length: 3 << 20 }, (_, at) => at % 251));
  expect(await ann.upload('Umsätze (1).csv', 'a,b\n1,2\n')).toMatchObject({
    path: '/workspace/Umsätze (1).csv',
    size: 8,
  });
  await ann.upload('data.bin', bytes);
  const code =
    "import matplotlib.pyplot as p; p.plot([1]); p.savefig('p.png'); p.show(); open('r.html', 'w').write('<p>hi<script>1</script>')";
  const answer = await ann.send('api/tools/execute_python', { method: 'POST', body: JSON.stringify({ code }) });
  expect([answer.headers.get('content-disposition'), answer.headers.get('content-type')]).toEqual([
    'inline',
    expect.stringMatching(/^application\/json;.*text\/html/),
  ]);
  expect(await answer.json()).toMatchObject([
    expect.stringContaining('src="data:image/png;base64,'),
    { status: 'ok', notices: [expect.stringContaining('Umsätze (1).csv')] },
  ]);

  expect((await ann.json('files/list?directory=/workspace')).entries).toContainEqual({
    name: 'data.bin',
    type: 'file',
    size: 3 << 20,
    modified: expect.closeTo(Date.now() / 1000, -3),
  });
  expect((await ann.json('files/read?path=/workspace/Umsätze (1).csv')).content).toBe('a,b\n1,2\n');
  expect(Buffer.from(await (await ann.send('files/view?path=data.bin')).arrayBuffer()).equals(bytes)).toBe(true);
  const typeOf = async (path: string) => (await ann.send(`files/view?path=${path}`)).headers.get('content-type');
  expect([await typeOf('p.png'), await typeOf('r.html')]).toEqual(['image/png', 'application/octet-stream']);
  expect((await ann.send('files/serve/workspace/r.html?scripts')).headers.get('content-security-policy')).toMatch(
    /^sandbox; default-src 'none'/,
  );
  expect((await ann.json('files/search?query=UMS&path=/workspace')).results).toMatchObject([
    { path: '/workspace/Umsätze (1).csv' },
  ]);
  expect((await ann.json('files/matches?query=1,2&path=/workspace')).results).toMatchObject([
    { relative_path: 'Umsätze (1).csv', content_matches: [{ line: 2, column: 1 }] },
  ]);
  expect(await ann.post('api/tools/display_file', { path: 'p.png', inline: true })).toMatchObject({
    exists: true,
    path: '/workspace/p.png',
  });
  expect(await ann.post('api/tools/display_file', { path: 'none' })).toMatchObject({
    exists: false,
    error: { code: 'not_found' },
  });

  expect((await bob.json('files/list?directory=/workspace')).entries).toEqual([]);
  expect((await bob.send('files/view?path=data.bin')).status).toBe(404);
  expect((await ann.send('files/view?path=/etc/passwd')).status).toBe(403);
});

test("a person's edits need no confirm and can be undone, and the model's still need it", async () => {
  const cy = chat('cy');
  await cy.upload('a.txt', 'first');
  await cy.upload('a.txt', 'second');
  expect((await cy.post('api/tools/delete_file', { path: 'a.txt' })).status).toBe('needs_confirmation');
  await cy.post('files/mkdir', { path: '/workspace/out' });
  expect(
    (await cy.send('files/archive', { method: 'POST', body: '{"paths": ["/workspace/out"]}' })).headers.get(
      'content-disposition',
    ),
  ).toContain('out.tar');
  expect((await cy.send('files/delete?path=/workspace/a.txt', { method: 'DELETE' })).status).toBe(200);
  expect((await cy.post('api/tools/undo', { confirm: true })).notices.join()).toContain('the user deleted');
  expect((await cy.python("open('a.txt').read()")).result_json).toBe('second');
});

test('the editor gets a file as it will save it, and a search is whole or fails', async () => {
  const eve = chat('eve');
  await eve.upload('say "hi".csv', '\ufeffä;1\r\n');
  expect((await eve.json('files/read?path=say "hi".csv')).content).toBe('\ufeffä;1\r\n');
  await eve.upload('wide.txt', Buffer.from('\ufeffä', 'utf16le'));
  expect((await eve.json('files/read?path=wide.txt')).error.code).toBe('binary_file');
  await eve.upload('many.txt', '1\n'.repeat(1001));
  expect((await eve.json('files/matches?query=1')).error.code).toBe('too_large');
});

test('what cannot work is refused with its cause', async () => {
  const plain = await server.fetch('plain', '/open-webui/openapi.json');
  expect([plain.status, await plain.text()]).toEqual([403, expect.stringContaining('acts_for')]);
  expect((await chat('di', '').upload('a.txt', 'a')).error.message).toContain('names no chat');
  const di = chat('di');
  expect((await di.upload('big', Buffer.alloc(65 << 20))).error.code).toBe('too_large');
  expect((await di.post('files/upload', {})).error.message).toContain('cannot be read');
  expect((await di.post('files/move', {})).detail).toContain('Ask the assistant');
  expect((await di.post('api/tools/list_sessions', {})).sessions).toEqual([]);
});
