// @module-tag kubernetes
import { execFileSync } from 'node:child_process';
import { createReadStream, rmSync, writeFileSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { carelessApi } from '../support/api.ts';
import { folderWith } from '../support/cleanup.ts';
import { Installation, type StdioServer } from '../support/installation.ts';
import { Repository } from '../support/repository.ts';
import { certificate } from '../support/servers.ts';

const KEY = 'sk-real/Value+0123456789abcdef';
const file = join(folderWith(), 'key');
let installation: Installation;
let server: StdioServer;
let agent: Agent;
let api: Awaited<ReturnType<typeof carelessApi>>;
let plain: typeof api;
let other: typeof api;
let forged: typeof api;
let stream: ServerResponse;

beforeAll(async () => {
  const tls = certificate();
  const root = folderWith();
  execFileSync('git', ['clone', '-q', '--bare', new Repository({ a: 'cloned' }).folder, 'repo.git'], { cwd: root });
  execFileSync('git', ['-C', 'repo.git', 'update-server-info'], { cwd: root });
  api = await carelessApi(tls, ({ url = '', headers }, response) => {
    if (url === '/events') return void (stream = response).write('data: first\n\n');
    if (url === '/more') return void (stream.end('data: last\n\n'), response.end());
    if (!url.startsWith('/repo.git')) return void response.end('hello');
    if (headers.authorization !== `Basic ${btoa(`me:${KEY}`)}`)
      return void response.writeHead(401, { 'www-authenticate': 'Basic realm="r"' }).end();
    createReadStream(join(root, url.replace(/\?.*/, '')))
      .on('error', () => response.writeHead(404).end())
      .pipe(response);
  });
  [plain, other, forged] = [await carelessApi(), await carelessApi(tls), await carelessApi(certificate())];
  writeFileSync(file, '\ufefffirst-value-0123\r\n');
  installation = new Installation(
    { REAL: KEY, PYMCP_CA_FILE: tls.caFile, PYMCP_LOG_LEVEL: 'debug', NODE_TLS_REJECT_UNAUTHORIZED: '0' },
    {
      audit: { code: 'text' },
      network: { allow_hosts: [other.host] },
      secrets: {
        KEY: { from_env: 'REAL', hosts: [api.host, plain.host, forged.host] },
        NARROW: { from_env: 'REAL', hosts: [api.host], methods: ['get'], paths: ['/repos/acme/*'] },
        ROTATED: { from_file: file, hosts: [plain.host], header: 'X-Api-Key', plain_http: true },
      },
    },
  );
  server = await installation.start();
  agent = server.agent;
  const globals = { api: api.url, plain: plain.url, other: other.url, forged: forged.url };
  await agent.value("import os, requests, httpx\nkey = {'Authorization': 'Bearer ' + os.environ['KEY']}", { globals });
});

test('requests, httpx and urllib send the key, and each use is in the audit log and the result', async () => {
  const result = await agent.python(`import urllib.request as u
[requests.get(api + '/a?q=1', headers=key).text, httpx.get(api, headers=key).text, u.urlopen(u.Request(api, headers=key)).read().decode(),
 httpx.Client(trust_env=False, verify=__import__('ssl').create_default_context()).get(api, headers=key).text]`);
  expect(result).toMatchObject({ result_json: Array(4).fill('hello'), reached: { hosts: [api.host], tools: [] } });
  expect(api.seen.map(({ authorization }) => authorization)).toEqual(Array(4).fill(`Bearer ${KEY}`));
  expect(installation.audit()).toContainEqual(
    expect.objectContaining({
      event: 'secret',
      secret: 'KEY',
      host: api.host,
      method: 'GET',
      path: '/a',
      outcome: 'allowed',
    }),
  );
});

test('git sends it by Basic authentication', async () => {
  const url = api.url.replace('://', '://me:$KEY@');
  expect(await agent.value(`os.system('git clone -q ${url}/repo.git'); open('repo/a').read()`)).toBe('cloned');
});

test('only the one header of the one host gets it, and other hosts keep their own TLS', async () => {
  const issuers = await agent.value(`import socket, ssl
p = os.environ['KEY']
requests.post(f'{api}/{p}?{p}', headers={'User-Agent': p}, data=p); requests.get(other, headers=key)
def issuer(url):
    host, port = url[8:].split(':')
    with ssl.create_default_context().wrap_socket(socket.create_connection((host, port)), server_hostname=host) as s: return s.getpeercert()['issuer'][0][0][1]
[issuer(api)[:5], issuer(other)]`);
  expect(
    (await agent.python("requests.get(api, headers={'x-key': p}); requests.post(f'{api}/{p}', data=p)")).notices,
  ).toEqual([expect.stringContaining('has it in x-key')]);
  expect(issuers).toEqual(['pymcp', 'ca']);
  expect(JSON.stringify([api.seen.at(-1), other.seen])).toMatch(/placeholder/);
  expect(JSON.stringify([api.seen.at(-1), other.seen])).not.toContain('sk-real');
});

test('the value is nowhere, however the host echoes it', async () => {
  const result = await agent.python(`
answers = [requests.get(f'{api}/{way}', headers=key) for way in ('echo', 'gzip', 'br', 'odd', 'slowly', f'redirect?to={other}/')]
answers.append(requests.get(api + '/echo', auth=('me', p)))
kept = repr([[(r.url, r.reason, r.headers, r.content) for r in (*a.history, a)] for a in answers])
open('kept', 'w').write(kept); print(kept); [a.status_code for a in answers]`);
  expect(result.result_json).toEqual([200, 200, 200, 502, 200, 200, 200]);
  expect(result.stdout).toContain(`Bearer ${'*'.repeat(KEY.length)}`);
  // Read by code in the sandbox, past any mask on results.
  const inside = await agent.value(`import glob, zlib, base64
places = ['kept', *glob.glob('/proc/[0-9]*/environ'), *glob.glob('/tmp/.*'), *glob.glob('/dev/shm/**', recursive=True)]
found = repr(os.environ).encode() + b''.join(open(f, 'rb').read()[-4000:] for f in places if os.path.isfile(f) and os.access(f, os.R_OK))
open('found', 'wb').write(repr(found).encode() + kept.encode())`);
  const everything = [inside, result, await agent.read('found'), installation.audit(), server.stderr(), other.seen];
  for (const form of [
    '0123456789abcdef',
    btoa(`me:${KEY}`).slice(8, -4),
    btoa(`Bearer ${KEY}`).slice(12, -4),
    'PRIVATE KEY',
  ])
    expect(JSON.stringify(everything)).not.toContain(form);
});

test('a guess at its beginning is not confirmed by a mask', async () => {
  expect((await agent.python(`print('${KEY.slice(0, 12)}', end='')`)).stdout).toBe(KEY.slice(0, 12));
  await expect.poll(() => installation.audit().at(-1)?.code).toContain(KEY.slice(0, 12));
});

const raw = (...requests: string[]): Promise<Fields> =>
  agent.python(
    `import re
host, port = api[8:].split(':')
with ssl.create_default_context().wrap_socket(socket.create_connection((host, port)), server_hostname=host) as s:
    s.sendall(''.join(f"{r}\\r\\nAuthorization: {os.environ['NARROW']}\\r\\n\\r\\n" for r in lines).encode())
    text = s.makefile('rb').read().decode()
re.findall(r'HTTP/1.1 (\\d+)', text)`,
    {
      globals: {
        lines: requests.map((each) =>
          each.replace(/^(\S+ \S+)/, `$1 HTTP/1.1${each.includes('Host') ? '' : `\r\nHost: ${api.host}`}`),
        ),
      },
    },
  );

test.each([
  ['POST /repos/acme/x', 'POST'],
  ['GET /repos/other/x', '/repos/acme/*'],
  ['GET /repos/acme/../other', '/repos/acme/*'],
  ['GET /repos/acme/%2e%2E%2fother', '/repos/acme/*'],
  ['GET /repos/acme/x\r\nX-HTTP-Method-Override: DELETE', 'overrides'],
  ['GET /repos/acme/x\r\nHost: other.example', 'another host'],
  ['GET https://other.example/repos/acme/x', 'another host'],
])('%j is refused with a notice, also behind a good request on the same connection', async (line, why) => {
  const before = api.seen.length;
  const result = await raw('GET /repos/acme/x', line);
  expect(result.result_json, result.text).toEqual(['200', expect.stringMatching(/^4/)]);
  expect(result.notices.join()).toContain(why);
  expect(api.seen.slice(before)).toMatchObject([{ url: '/repos/acme/x', authorization: KEY }]);
});

test('no key goes to a host that cannot prove itself, or over plain HTTP unless the policy says so', async () => {
  const result = await agent.python('[requests.get(url, headers=key).status_code for url in (forged, plain)]');
  expect(result).toMatchObject({
    result_json: [502, 403],
    text: expect.stringMatching(/certificate[^]*only over https/),
  });
  expect([forged.seen, plain.seen]).toEqual([[], []]);
});

test('a key in a file rotates with no restart, and is not used once the file has gone', async () => {
  const use = "requests.get(plain, headers={'x-api-key': os.environ['ROTATED']}).status_code";
  await agent.value(use);
  writeFileSync(file, 'second-value-0123');
  await agent.value(use);
  rmSync(file);
  expect(await agent.value(use)).toBe(502);
  expect(plain.seen.map(({ headers }) => headers['x-api-key'])).toEqual(['first-value-0123', 'second-value-0123']);
});

test('an answer streams, a large upload arrives whole, and a connection is kept', async () => {
  const before = api.seen.length;
  const seen = await agent.value(`import hashlib
events = requests.get(api + '/events', headers=key, stream=True, timeout=20).iter_content(None)
first = next(events); requests.get(api + '/more')
data, web = os.urandom(20 << 20), requests.Session()
digests = {web.post(api + '/digest', headers=key, data=body).text for body in (data, iter([data[:5], data[5:]]))}
[first.decode(), next(events).decode(), digests == {hashlib.sha256(data).hexdigest()}]`);
  expect(seen).toEqual(['data: first\n\n', 'data: last\n\n', true]);
  expect(new Set(api.seen.slice(before + 2).map(({ port }) => port)).size).toBe(1);
});

test("a dry run sends nothing, and undo's preview repeats what was reached", async () => {
  const before = api.seen.length;
  const tried = await agent.python('requests.get(api, headers=key)', { dry_run: true });
  expect([tried.status, tried.notices]).toEqual(['raised', [expect.stringContaining('A dry run has no network')]]);
  expect(api.seen).toHaveLength(before);
  await agent.value("open('f', 'w').close()");
  expect((await agent.must('undo', { dry_run: true })).preview).not.toContain('sent');
  expect((await agent.python('web.get(api, headers=key)')).reached).toEqual({ hosts: [api.host], tools: [] });
  expect((await agent.must('undo', { dry_run: true })).preview).toContain(
    `cannot take back what was sent to: ${api.host}.`,
  );
});
