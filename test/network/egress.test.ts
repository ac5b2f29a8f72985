import { execFileSync } from 'node:child_process';
import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { project, source, wheel } from '../support/distributions.ts';
import { TestIndex } from '../support/index-server.ts';
import { Installation, serve } from '../support/installation.ts';
import { certificate, type Listening, listen, OTHER_LOOPBACK } from '../support/servers.ts';

test('with no allowlist, code reaches no listener of the host before, during or after an install', async () => {
  let connections = 0;
  const listeners = [await listen(() => {}), await listen(() => {}, undefined, '127.0.0.1')];
  for (const { server } of listeners) server.on('connection', () => connections++);
  const attempt = `
import socket
for host, port in [('${OTHER_LOOPBACK}', ${listeners[0]?.port}), ('127.0.0.1', ${listeners[1]?.port})]:
    for door in [(host, port), ('127.0.0.1', 3128), ('127.0.0.1', 3141)]:
        for line in [f'CONNECT {host}:{port}', f'GET http://{host}:{port}/']:
            try:
                with socket.create_connection(door, 5) as s: s.sendall(f'{line} HTTP/1.1\\r\\nHost: {host}:{port}\\r\\n\\r\\n'.encode()); s.recv(99)
            except OSError: pass
open('/workspace/attempts', 'a').write('x')`;
  const index = await TestIndex.start([source('prying', attempt)]);
  const agent = await serve({ PYMCP_INDEX_URL: index.url });
  const before = await agent.python(attempt);
  await agent.must('install_packages', { packages: ['prying'], confirm: true });
  await agent.value(attempt);
  expect(await agent.read('attempts')).toMatch(/^xxx+$/);
  expect(connections).toBe(0);
  expect(before.text).toContain(`may not reach ${listeners[0]?.host}. The operator can allow it with \`--allow-host\``);
});

describe('with an allowlist', () => {
  let agent: Agent;
  let installation: Installation;
  let secure: Listening;
  let plain: Listening;
  let local: Listening;

  beforeAll(async () => {
    const tls = certificate();
    const remote = wheel('remote', '1.0');
    const root = folderWith({
      [remote.filename]: remote.content,
      ...Object.fromEntries(Object.entries(project('cloned')).map(([path, text]) => [`work/${path}`, text])),
    });
    const script =
      'git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm t && git clone -q --bare . ../repo.git && git -C ../repo.git update-server-info';
    execFileSync('sh', ['-c', script], { cwd: join(root, 'work') });
    const answer: Parameters<typeof listen>[0] = ({ url = '', headers }, response) => {
      if (url === '/') return void response.end(`hello ${headers.authorization ?? ''}`);
      if (url === '/endless')
        return void createReadStream('/dev/zero')
          .on('error', () => {})
          .pipe(response);
      createReadStream(join(root, url.replace(/\?.*/, '')))
        .on('error', () => response.writeHead(404).end())
        .pipe(response);
    };
    [secure, plain, local] = [
      await listen(answer, tls),
      await listen(answer),
      await listen(answer, undefined, '127.0.0.1'),
    ];
    const env = {
      PYMCP_ALLOW_HOSTS: `${secure.host}, ${plain.host}, localhost:${local.port}`,
      PYMCP_CA_FILE: tls.caFile,
      PYMCP_PASS_ENV: 'API_KEY',
      API_KEY: 'key-12345',
    };
    installation = new Installation(env, { network: { max_connections: 8, max_mb: 8 } });
    agent = await installation.serve();
  });

  test('requests, httpx and urllib work unchanged', async () => {
    const code =
      'import httpx, requests, urllib.request\n[[requests.get(u).text, httpx.get(u).text, urllib.request.urlopen(u).read().decode()] for u in urls]';
    expect((await agent.value(code, { globals: { urls: [secure.url, plain.url] } })).flat()).toEqual(
      Array(6).fill('hello '),
    );
    expect(installation.audit()).toContainEqual(
      expect.objectContaining({ event: 'egress', target: secure.host, outcome: 'allowed' }),
    );
  });

  test('code can send a key, which is masked in results and in the audit log', async () => {
    const code = `import os; r = requests.get('${secure.url}', headers={'authorization': os.environ['API_KEY']}).text; print(r); len(r) # key-12345`;
    expect(await agent.python(code)).toMatchObject({ stdout: 'hello [masked]\n', result: '15' });
    expect(JSON.stringify(installation.audit())).not.toContain('key-12345');
  });

  test('git works, and so do installs from a URL and a git URL', async () => {
    expect(
      await agent.value(`import subprocess; subprocess.call(['git', 'clone', '-q', '${secure.url}/repo.git'])`),
    ).toBe(0);
    const packages = [`${secure.url}/remote-1.0-py3-none-any.whl`, `git+${secure.url}/repo.git`];
    expect((await agent.must('install_packages', { packages, confirm: true })).installed).toHaveLength(2);
    expect(await agent.value('import cloned, remote; cloned.VERSION')).toBe('1.0');
  });

  const through = (port: number) =>
    `import http.client; c = http.client.HTTPConnection('127.0.0.1', 3128); c.request('GET', 'http://localhost:${port}/'); c.getresponse().status`;

  test('another port is refused, and so is a name that resolves to loopback unless its range is listed', async () => {
    expect(await agent.value(through(secure.port))).toBe(403);
    expect(await agent.python(through(local.port))).toMatchObject({
      result: '403',
      text: expect.stringContaining('@CIDR'),
    });
    const ranged = await serve({ PYMCP_ALLOW_HOSTS: `localhost:${local.port}@127.0.0.1/32` });
    expect(await ranged.value(through(local.port))).toBe(200);
  });

  test('connections and bytes are bounded', async () => {
    const own = agent.in('greedy');
    const code = `
import socket
held = [socket.create_connection(('127.0.0.1', 3128)) for _ in range(10)]
codes = [(s.sendall(b'CONNECT ${plain.host} HTTP/1.1\\r\\n\\r\\n'), s.recv(999).split()[1].decode())[1] for s in held]
for s in held: s.close()
codes.count('200')`;
    expect(await own.python(code)).toMatchObject({ result: '8', text: expect.stringContaining('max_connections') });
    const endless = `import time, urllib.request; time.sleep(0.5); urllib.request.urlopen('${plain.url}/endless').read()`;
    expect(await own.python(endless)).toMatchObject({ status: 'raised', text: expect.stringContaining('max_mb') });
  });
});
