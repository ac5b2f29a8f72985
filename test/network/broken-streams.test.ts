// @module-tag slow
import { once } from 'node:events';
import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { containersOf, removeContainersOf } from '../support/engine.ts';
import { HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { Installation, serve } from '../support/installation.ts';
import { type Listening, listen } from '../support/servers.ts';

describe('through the proxy', () => {
  let agent: Agent;
  let far: Listening;

  beforeAll(async () => {
    far = await listen(({ url, socket }, response) => {
      if (url === '/drop') socket.destroy();
      else if (url === '/large') socket.write(Buffer.alloc(16 << 20));
      else response.setHeader('connection', 'close').end('hello');
    });
    // Otherwise a client's half-close would end the answer.
    Object.assign(far.server, { httpAllowHalfOpen: true });
    agent = await serve({ PYMCP_ALLOW_HOSTS: far.host }, { network: { max_connections: 2 } });
  });

  const tunnel = (path: string) => `
import socket, time
def tunnel():
    s = socket.create_connection(('127.0.0.1', 3128), 20)
    s.sendall(b'CONNECT ${far.host} HTTP/1.1\\r\\n\\r\\n')
    assert b' 200 ' in (answer := s.recv(999)), answer
    s.sendall(b'GET ${path} HTTP/1.1\\r\\nHost: far\\r\\n\\r\\n')
    return s
`;

  test('any number of tunnels can be closed by the far end', async () => {
    const code = `${tunnel('/')}
def fetch():
    with tunnel() as s, s.makefile('rb') as f: answer = f.read(); time.sleep(0.005); return answer[-5:].decode()
[fetch() for _ in range(300)]`;
    expect(await agent.in('many').value(code)).toEqual(Array(300).fill('hello'));
  });

  test('a tunnel that its program leaves after a half-close gives back its place', async () => {
    const code = `${tunnel('/large')}
def leave():
    with tunnel() as s: s.recv(1); s.shutdown(socket.SHUT_WR); time.sleep(0.1)
    time.sleep(1)
    return 'left'
[leave() for _ in range(4)]`;
    expect(await agent.in('left').value(code)).toHaveLength(4);
  });

  test('an upload to a host that hangs up gets its error', async () => {
    const code = `import socket, time
s = socket.create_connection(('127.0.0.1', 3128), 20)
s.sendall(b'PUT ${far.url}/drop HTTP/1.1\\r\\nContent-Length: 16000001\\r\\n\\r\\n.'); time.sleep(0.5)
s.sendall(bytes(16_000_000)); s.recv(12).decode()`;
    expect(await agent.in('dropped').value(code)).toBe('HTTP/1.1 502');
  });
});

describe('a program of the command line', () => {
  test('does not take input that broke off for all of it', async () => {
    const server = await HttpServer.start(new Installation({ PYMCP_TOKENS: tokensOf('ann') }));
    let inputs = 0;
    const proxy = await listen((incoming, response) => {
      const { url = '', method, headers } = incoming;
      if (url.endsWith('/stdin') && ++inputs === 2) return void response.writeHead(502).end();
      const onward = request(server.origin + url, { method, headers }, (answer) =>
        answer.on('error', () => {}).pipe(response.writeHead(answer.statusCode ?? 502, answer.headers)),
      );
      incoming.pipe(onward.on('error', () => {}));
      response.once('close', () => onward.destroy());
    });
    const result = await new Installation({ PYMCP_TOKEN: tokenOf('ann') }).pymcp(
      ['exec', 'import sys; print(len(sys.stdin.read()))', '--url', proxy.url],
      { input: 'x'.repeat(1 << 20) },
    );
    expect(result).toMatchObject({ code: 125, stdout: '', stderr: expect.stringContaining('input broke off') });
  });

  test('says so if its connection is cut', async () => {
    const far = await listen((_, response) => void response.write('\n', () => response.socket?.end()));
    const result = await new Installation({ PYMCP_TOKEN: tokenOf('ann') }).pymcp(['exec', '1', '--url', far.url]);
    expect(result).toMatchObject({ code: 125, stderr: expect.stringContaining('The server went away') });
  });

  test('ends on SIGTERM while nobody reads its output', async () => {
    const installation = new Installation();
    const child = installation.spawn(['exec', 'while True: print("y" * 9999)']);
    await once(child.stdout, 'readable');
    await sleep(2000);
    child.kill();
    await expect.poll(() => child.exitCode).toBe(143);
    expect(await containersOf(installation.id)).toHaveLength(0);
  });

  test('gives up its sandbox when it ends, and a late reader still gets all', async () => {
    const installation = new Installation();
    const child = installation.spawn(['exec', 'print("y" * 3_000_000)']);
    await once(child.stdout, 'readable');
    await expect.poll(async () => (await containersOf(installation.id)).length).toBe(0);
    expect((await text(child.stdout)).length).toBe(3_000_001);
  });

  test('leaves its files to the next run to clear, if its sandbox dies', async () => {
    const installation = new Installation();
    const folder = folderWith({
      'a/wait.py': 'import time; print("up"); time.sleep(99)',
      'b/look.py': 'import os; print(len(os.listdir(".pymcp/run")))',
    });
    const child = installation.spawn(['run', join(folder, 'a/wait.py'), '--session', 's']);
    await once(child.stdout, 'data');
    await Promise.all([removeContainersOf(installation.id), once(child, 'exit')]);
    expect((await installation.pymcp(['run', join(folder, 'b/look.py'), '--session', 's'])).stdout).toBe('1\n');
  });
});
