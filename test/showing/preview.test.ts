// @module-tag kubernetes
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { type IncomingMessage, request } from 'node:http';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { startApp } from '../support/apps.ts';
import { folderWith } from '../support/cleanup.ts';
import { bearer, HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { Installation, serve } from '../support/installation.ts';
import { freePort } from '../support/servers.ts';

const ECHO = `import json
from http.server import *
class Echo(BaseHTTPRequestHandler):
    protocol_version = 'HTTP/1.1'
    def do_GET(self):
        if self.headers['Upgrade']:
            self.wfile.write(b'HTTP/1.1 101 OK\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\nfirst')
            while data := self.rfile.read1(): self.wfile.write(data.upper())
        else: self.answer(json.dumps({name.lower(): value for name, value in self.headers.items()}).encode())
    def do_POST(self): self.answer(self.rfile.read(int(self.headers['Content-Length'])))
    def answer(self, body):
        self.send_response(200)
        for line in ['Set-Cookie: own=1; Domain=localhost; Path=/', 'Set-Cookie: pymcp_console=x', 'X-Accel-Redirect: /x', f'Content-Length: {len(body)}']:
            self.send_header(*line.split(': '))
        self.end_headers(); self.wfile.write(body)
ThreadingHTTPServer.request_queue_size = 200
ThreadingHTTPServer(('127.0.0.1', 8000), Echo).serve_forever()`;

/** As a browser does, it takes a name below `localhost` for loopback. */
function send(url: URL, headers: Fields = {}, body?: Buffer | string) {
  const method = body ? 'POST' : 'GET';
  return request({
    host: '127.0.0.1',
    port: url.port,
    path: url.pathname,
    method,
    agent: false,
    headers: { host: url.host, ...headers },
  }).end(body);
}

async function ask(url: URL, headers?: Fields, body?: Buffer | string): Promise<Fields> {
  const [answer] = (await once(send(url, headers, body), 'response')) as [IncomingMessage];
  const bytes = await buffer(answer);
  return { status: answer.statusCode, headers: answer.headers, bytes, text: bytes.toString() };
}

async function opened(agent: Agent, port = 8000) {
  const result = await agent.must('open_preview', { port, confirm: true });
  const link = new URL(result.url);
  const cookie = (await ask(link)).headers['set-cookie'][0].split(';')[0];
  return { result, link, home: new URL('/', link), cookie };
}

async function webSocket(home: URL, cookie: string): Promise<Duplex> {
  const [, socket, early] = await once(send(home, { cookie, connection: 'Upgrade', upgrade: 'websocket' }), 'upgrade');
  socket.unshift(early);
  return socket;
}

test('a preview needs confirm under every preset, carries requests and WebSockets, and ends with its session', async () => {
  const installation = new Installation({ PYMCP_POLICY: 'trusted' });
  const agent = (await installation.serve()).in('app');
  expect(await agent.call('open_preview', { port: 8000 })).toMatchObject({
    status: 'needs_confirmation',
    preview: expect.stringContaining('can send data out'),
  });
  expect(await agent.must('open_preview', { port: 8000, dry_run: true })).not.toHaveProperty('url');
  const { result, link, home, cookie } = await opened(agent);
  expect(result.notices.join()).toContain('Nothing listens on port 8000');
  expect(await ask(home, { cookie, accept: 'text/html' })).toMatchObject({
    status: 502,
    text: expect.stringContaining('<h1>Nothing listens'),
  });
  await startApp(agent, ECHO);
  const large = Buffer.alloc(9_000_000, 'abcdefg');
  expect((await ask(home, { cookie }, large)).bytes.equals(large)).toBe(true);
  const many = await Promise.all(Array.from({ length: 150 }, (_, at) => ask(home, { cookie }, `n${at}`)));
  expect(many.map(({ text }) => text)).toEqual(many.map((_, at) => `n${at}`));
  const socket = await webSocket(home, cookie);
  socket.write('ping');
  let heard = '';
  socket.on('data', (chunk) => (heard += chunk));
  await expect.poll(() => heard).toBe('firstPING');
  expect(
    await agent.value("import os; sorted(line.split(':')[0].strip() for line in open('/proc/net/dev') if ':' in line)"),
  ).toEqual(['lo']);
  expect(installation.audit()).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ event: 'call', tool: 'open_preview', port: 8000, host: link.host, outcome: 'ok' }),
      expect.objectContaining({ event: 'login', by: 'preview', session: 'app', host: link.host }),
    ]),
  );
  expect(JSON.stringify(installation.audit())).not.toContain(link.pathname.split('/').at(-1));
  await Promise.all([once(socket, 'close'), agent.must('delete_session', { confirm: true })]);
  await agent.value('1');
  expect([(await ask(home, { cookie })).status, (await ask(link)).status]).toEqual([401, 401]);
});

test('it keeps its session awake, and ends with its time', async () => {
  const agent = await serve({ PYMCP_IDLE_SECS: '2' }, { http: { preview_secs: 8 } });
  await startApp(agent, ECHO);
  const { home, cookie } = await opened(agent);
  await sleep(4000);
  const socket = await webSocket(home, cookie);
  await once(socket.resume(), 'close');
  expect((await ask(home, { cookie })).text).toContain('This preview has ended.');
  await expect.poll(async () => (await agent.must('list_sessions')).sessions[0].state).toBe('stopped');
});

test("on HTTP it is its owner's, at a host of its own, and gets none of our cookies or tokens", async () => {
  const plain = await (await HttpServer.start(new Installation({ PYMCP_TOKENS: tokensOf('ann') }))).connect('ann');
  await expect(plain.call('open_preview', { port: 80 })).rejects.toThrow('PYMCP_PREVIEW_URL');
  const [port, file] = [await freePort(), join(folderWith({ tokens: tokensOf('ann', 'bob') }), 'tokens')];
  const env = {
    PYMCP_TOKENS_FILE: file,
    PYMCP_PREVIEW_URL: `http://localhost:${port}`,
    PYMCP_ALLOW_HOSTS: 'api.example',
  };
  const server = await HttpServer.start(new Installation(env), { port });
  const [ann, bob] = [await server.connect('ann'), await server.connect('bob')];
  await startApp(ann, ECHO);
  const [{ home, cookie, link }, other] = [await opened(ann), await opened(bob)];
  const sent = {
    cookie: `pymcp_console${port}=s; ${cookie}; own=1`,
    'x-forwarded-access-token': 't',
    ...bearer(tokenOf('ann')),
  };
  const answer = await ask(home, sent);
  expect(JSON.parse(answer.text)).toEqual({
    connection: 'close',
    cookie: 'own=1',
    host: home.host,
    'x-forwarded-host': home.host,
    'x-forwarded-proto': 'http',
  });
  expect([answer.headers['set-cookie'], answer.headers['x-accel-redirect']]).toEqual([['own=1; Path=/'], undefined]);
  expect((await ask(home, { cookie, authorization: 'Basic YTpi' })).text).toContain('YTpi');
  const refused = await Promise.all([
    ask(home),
    ask(home, { cookie: other.cookie }),
    ask(new URL(link.pathname, other.home)),
    ask(new URL('/api/sessions', home), bearer(tokenOf('ann'))),
    ask(home, { cookie, origin: other.home.origin }),
    ask(home, { cookie, 'sec-fetch-site': 'same-site' }),
    ask(other.home, { cookie: other.cookie }),
  ]);
  expect(refused.map(({ status }) => status)).toEqual([401, 401, 401, 401, 403, 403, 502]);
  const proxyPort = await ann.value("import os; int(os.environ['HTTPS_PROXY'].rsplit(':', 1)[1])");
  expect((await ann.call('open_preview', { port: proxyPort, confirm: true })).error.message).toContain("pymcp's own");
  // Java's client offers HTTP/2 like this.
  const offer = { ...bearer(tokenOf('ann')), connection: 'Upgrade', upgrade: 'h2c' };
  expect((await ask(new URL('/api/sessions', server.origin), offer)).text).toContain('"default"');
  const socket = await webSocket(home, cookie);
  writeFileSync(file, tokensOf('bob'));
  expect((await ask(home, { cookie })).status).toBe(401);
  await once(socket.resume(), 'close');
});

test('under strict, the person is asked', async () => {
  const questions: string[] = [];
  const person = (question: string) => (questions.push(question), { action: 'decline' as const });
  const agent = await new Installation({ PYMCP_POLICY: 'strict' }).serve({ person });
  expect((await agent.call('open_preview', { port: 8000, confirm: true })).error.code).toBe('confirmation_declined');
  expect(questions).toEqual([expect.stringContaining('can send data out')]);
});
