// @module-tag slow
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { expectAppWorks, startApp } from '../support/apps.ts';
import { expectFit, newPage, shows } from '../support/browser.ts';
import { HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { Installation, serve } from '../support/installation.ts';
import { freePort } from '../support/servers.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve();
});

test('Streamlit works in a browser, over its WebSocket', { tags: ['smoke'] }, () =>
  expectAppWorks(agent.in('streamlit'), 'streamlit'),
);
test.each(['flask', 'gradio', 'dash'] as const)('%s works in a browser', (name) =>
  expectAppWorks(agent.in(name), name),
);

test('in one browser, a preview reads nothing of another or of the console, and gets no cookie of ours', {
  tags: ['smoke', 'promise-29'],
}, async () => {
  const port = await freePort();
  const env = { PYMCP_TOKENS: tokensOf('ann'), PYMCP_PREVIEW_URL: `http://apps.localhost:${port}` };
  const own = await (await HttpServer.start(new Installation(env), { port })).connect('ann');
  const source = `from http.server import *
class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        open('asked', 'a').write(self.path + ' ')
        self.send_response(200); self.send_header('Content-Type', 'text/html'); self.send_header('Access-Control-Allow-Origin', self.headers['Origin'] or '*'); self.send_header('Access-Control-Allow-Credentials', 'true'); self.end_headers()
        self.wfile.write(f"cookies: {self.headers['Cookie']}".encode())
ThreadingHTTPServer(('127.0.0.1', 8000), Echo).serve_forever()`;
  const page = await newPage();
  await page.goto(`http://localhost:${port}/console`);
  await page.getByLabel('Token').fill(tokenOf('ann'));
  await page.getByLabel('Token').press('Enter');
  await shows(page, 'No sessions yet');
  const origins: string[] = [];
  for (const session of ['one', 'two']) {
    await startApp(own.in(session), source);
    const { url } = await own.in(session).must('open_preview', { port: 8000, confirm: true });
    // As from a chat, which is another site.
    await page.goto(`http://127.0.0.1:${port}/healthz`);
    await page.evaluate(`location = ${JSON.stringify(url)}`);
    await shows(page, 'cookies: None');
    origins.push(new URL(url).origin);
  }
  const tries = [
    `${origins[0]}/from-two`,
    `http://localhost:${port}/console`,
    `http://localhost:${port}/console/api/sessions/one/download?path=asked`,
  ];
  const read = `Promise.all(${JSON.stringify(tries)}.map((url) => fetch(url, { credentials: 'include' }).then((answer) => answer.text(), () => 'shut out')))`;
  expect([await page.evaluate(read), await page.evaluate('document.cookie')]).toEqual([
    tries.map(() => 'shut out'),
    '',
  ]);
  await page.evaluate(
    `new Promise((resolve) => document.body.append(Object.assign(document.createElement('script'), { src: '${origins[0]}/from-two', onload: resolve, onerror: resolve })))`,
  );
  expect(await own.in('one').read('asked')).not.toContain('from-two');
  await own.in('two').value('app.kill(); app.wait()');
  await page.reload();
  await shows(page, 'Nothing listens on port 8000');
  await expectFit(page);
});
