// @module-tag kubernetes
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { expect, test } from 'vitest';
import { carelessApi } from '../support/api.ts';
import { atEnd } from '../support/cleanup.ts';
import { Installation, serve } from '../support/installation.ts';
import { BEHIND_PROXY, behindProxy, certificate, listen, proxyTo } from '../support/servers.ts';

test("an allowed 127.0.0.1:PORT is the host's, and any other connection names the entry that would allow it", async () => {
  const greeter = createServer({ allowHalfOpen: true }, (socket) => (socket.write('hello '), socket.pipe(socket)));
  await once(greeter.listen(0, '127.0.0.1'), 'listening');
  atEnd(() => greeter.close());
  const { port } = greeter.address() as AddressInfo;
  const agent = await serve({ PYMCP_ALLOW_HOSTS: `127.0.0.1:${port}, db.corp.invalid:5432` });
  const talk = `import socket; s = socket.create_connection(('127.0.0.1', ${port})); first = s.recv(6); s.sendall(b'x' * 99); s.shutdown(1); first + s.makefile('rb').read()`;
  expect(await agent.python(talk)).toMatchObject({
    result: `b'hello ${'x'.repeat(99)}'`,
    reached: { hosts: [`127.0.0.1:${port}`] },
  });
  // None of these leaves the sandbox.
  for (const [host, wanted] of [
    ['cache.corp.invalid', 6379],
    ['db.corp.invalid', 5433],
    ['127.0.0.1', 1],
    ['127.0.0.9', 2],
  ]) {
    const result = await agent.python(`socket.create_connection(('${host}', ${wanted}))`);
    expect(result).toMatchObject({ status: 'raised', notices: [expect.stringContaining(`as \`${host}:${wanted}\``)] });
    expect(result.reached).toBeUndefined();
  }
  expect((await agent.python("socket.gethostbyname('other.corp.invalid')")).notices).toEqual([
    expect.stringContaining('`other.corp.invalid:PORT`'),
  ]);
});

test('code that waits for a server of its own, reaches it and ends it gets no notice', async () => {
  const result = await (await serve()).python(`import socket, threading, time, urllib.request, http.server as h
def serve():
    global server
    server = h.HTTPServer(('127.0.0.1', 8765), h.SimpleHTTPRequestHandler); server.serve_forever()
tries = 0
while True:
    try: status = urllib.request.urlopen('http://localhost:8765').status; break
    except OSError:
        if (tries := tries + 1) == 2: threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.05)
server.shutdown(); server.server_close()
try: socket.create_connection(('127.0.0.1', 8765))
except OSError: pass
[status, tries > 1]`);
  expect([result.result_json, result.notices]).toEqual([[200, true], undefined]);
});

test("connections leave through the company's proxy, with its login, unless they are to loopback", async () => {
  const tls = certificate('localhost', BEHIND_PROXY);
  const [api, plain, near] = [
    await carelessApi(tls),
    await listen(() => {}),
    await carelessApi(undefined, undefined, '127.0.0.3'),
  ];
  const proxy = await proxyTo(api);
  const installation = new Installation(
    { PYMCP_CA_FILE: tls.caFile, REAL: 'real-key-0123' },
    {
      network: {
        allow_hosts: [behindProxy(plain.host), near.host],
        proxy: proxy.url.replace('://', '://me:proxy-password@'),
        no_proxy: ['192.0.2.128/25', `${BEHIND_PROXY}:1`],
      },
      secrets: { KEY: { from_env: 'REAL', hosts: [behindProxy(api.host)] } },
    },
  );
  const result = await (await installation.serve()).python(
    `import os, requests; print(os.environ); [requests.get(url, headers={'authorization': os.environ['KEY']}).status_code for url in urls]`,
    { globals: { urls: [api.url, plain.url, near.url].map(behindProxy) } },
  );
  // This proxy answers 405 to all but CONNECT.
  expect([result.result_json, proxy.logins, api.seen[0]?.authorization]).toEqual([
    [200, 405, 200],
    ['me:proxy-password'],
    'real-key-0123',
  ]);
  expect(JSON.stringify([result, installation.audit()])).not.toContain('proxy-password');
});
