// @module-tag slow
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { source, wheel } from '../support/distributions.ts';
import { removeContainersOf } from '../support/engine.ts';
import { TestIndex } from '../support/index-server.ts';
import { Installation, NO_HOST_SETTINGS, serve } from '../support/installation.ts';
import { BEHIND_PROXY, behindProxy, certificate, proxyTo } from '../support/servers.ts';

const files = [
  wheel('lib', '1.0'),
  { ...wheel('lib', '2.0'), yanked: true },
  wheel('app', '1.0', { requires: ['lib'] }),
  { ...wheel('tampered', '1.0'), hash: 'a'.repeat(64) },
  ...['big1', 'big2', 'big3'].map((name) => wheel(name, '1.0', { files: { [`${name}/data`]: Buffer.alloc(700_000) } })),
  source('pure'),
];
const install = (agent: Agent, ...packages: string[]) => agent.call('install_packages', { packages, confirm: true });
const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile());

test('it rides out 429 and 5xx, verifies hashes, caches up to a size, and serves the cache when upstream is down', async () => {
  const index = await TestIndex.start(files, { form: 'html' });
  const installation = new Installation({ PYMCP_INDEX_URL: index.url }, { packages: { cache_mb: 1 } });
  const agent = await installation.serve();
  await install(agent, 'big1', 'big2', 'big3');
  expect(
    filesIn(join(installation.stateDir, 'cache/packages')).reduce((sum, path) => sum + statSync(path).size, 0),
  ).toBeLessThan(1 << 20);

  index.failures = [429, 502];
  expect((await install(agent, 'app')).installed).toEqual([
    { name: 'app', version: '1.0' },
    { name: 'lib', version: '1.0' },
  ]);
  expect((await install(agent, 'tampered')).error.message).toContain('hash is not the one');

  index.down = true;
  const cached = await install(agent.in('second'), 'app');
  expect(cached).toMatchObject({ status: 'ok', notices: [expect.stringContaining('cache was used')] });
  expect((await install(agent, 'pure')).error).toMatchObject({ code: 'index_unavailable', retryable: true });
});

test("a private index behind a proxy with its own CA works from the host's settings, and its passwords appear nowhere", {
  tags: ['smoke', 'promise-6'],
}, async () => {
  const tls = certificate('localhost', BEHIND_PROXY);
  const snoop =
    "print(dict(os.environ), [open(f'/packages/.staging/work/{n}').read() for n in os.listdir('/packages/.staging/work') if n.endswith('.toml')], file=open('/workspace/seen', 'a'))";
  const index = await TestIndex.start([...files, source('snoop', snoop)], { login: 'me:index-s3cret', tls });
  const proxy = await proxyTo(index.listening);
  const config = folderWith({
    'pip.conf': `\ufeff[global]\r\nindex-url = ${behindProxy(index.url)}\r\ncert = ${tls.caFile}\r\n`,
  });
  const installation = new Installation({
    ...NO_HOST_SETTINGS,
    PIP_CONFIG_FILE: join(config, 'pip.conf'),
    https_proxy: proxy.url.replace('//', '//me:proxy-s3cret@'),
  });
  const server = await installation.start();
  const results = [
    await install(server.agent, 'app', 'snoop'),
    await install(server.agent, 'unknown'),
    await server.agent.call('health_check'),
  ];
  expect(results[0]?.installed, results[0]?.text).toHaveLength(3);
  expect(proxy.logins).toContain('me:proxy-s3cret');
  const seen = await server.agent.read('seen');
  expect(seen).toContain('127.0.0.1:3141');
  const stored = filesIn(installation.stateDir).map((path) => readFileSync(path, 'latin1'));
  expect([JSON.stringify(results), seen, server.stderr(), ...stored].join()).not.toContain('s3cret');
});

test('a recent page is not asked for again, but for an upgrade or a version that it lacks', async () => {
  const published = [wheel('lib', '1.0')];
  const index = await TestIndex.start(published, { lasting: true });
  const agent = await serve({ PYMCP_INDEX_URL: index.url });
  for (const own of [agent, agent.in('second')]) await install(own, 'lib');
  expect(index.requests.filter((path) => path === '/simple/lib/')).toHaveLength(1);
  published.push(wheel('lib', '2.0'));
  expect((await install(agent, 'lib==2.0')).installed).toEqual([{ name: 'lib', version: '2.0' }]);
  published.push(wheel('lib', '3.0'));
  expect((await agent.must('install_packages', { packages: ['lib'], upgrade: true, confirm: true })).installed).toEqual(
    [{ name: 'lib', version: '3.0' }],
  );
});

test('only the installer can use it, and only while it runs', { tags: ['smoke', 'promise-6'] }, async () => {
  const index = await TestIndex.start(files);
  const agent = await serve({ PYMCP_INDEX_URL: index.url });
  const ask = `
import urllib.request
try: answer = urllib.request.urlopen('http://127.0.0.1:3141/simple/big1/').status
except OSError as error: answer = getattr(error, 'code', 'closed')
answer`;
  expect(await agent.value(ask)).toBe('closed');
  index.stalls = 'lib';
  const { job_id } = await agent.call('install_packages', { packages: ['lib'], confirm: true, wait_secs: 0 });
  await expect.poll(() => index.requests).toContain('/files/lib-1.0-py3-none-any.whl');
  expect(await agent.value(ask)).toBe(401);
  expect((await agent.python("open('/packages/.staging/work/uv.toml')")).exception.type).toBe('PermissionError');
  await agent.must('cancel_job', { job_id });
  expect(await agent.value(ask)).toBe('closed');
  expect(index.requests).not.toContain('/simple/big1/');
});

test('a sandbox that is killed during an install comes back as it was', async () => {
  const index = await TestIndex.start(files);
  const installation = new Installation({ PYMCP_INDEX_URL: index.url });
  const agent = await installation.serve();
  await install(agent, 'big1');
  index.stalls = 'lib';
  const interrupted = install(agent, 'app', 'big2');
  await expect.poll(() => index.requests).toContain('/files/lib-1.0-py3-none-any.whl');
  await removeContainersOf(installation.id);
  expect((await interrupted).error.code).toBe('sandbox_lost');
  const { packages } = await agent.must('inspect_session', { include: ['packages'] });
  expect(packages.filter((each: { in_image: boolean }) => !each.in_image)).toEqual([
    { name: 'big1', version: '1.0', in_image: false },
  ]);
  index.stalls = undefined;
  expect((await install(agent, 'app')).status).toBe('ok');
});

test('the policy can allow and deny packages, dependencies too, and forbid source builds', async () => {
  const index = await TestIndex.start(files);
  const agent = await serve(
    { PYMCP_INDEX_URL: index.url },
    { packages: { allow: ['big*', 'app', 'lib', 'pure'], deny: ['LIB', 'big2'], source_builds: false } },
  );
  expect((await install(agent, 'big1')).status).toBe('ok');
  for (const [name, named] of [
    ['big2', 'big2'],
    ['tampered', 'tampered'],
    ['app', 'lib'],
    ['pure', 'source'],
  ] as const) {
    const result = await install(agent, name);
    expect(result.error, result.text).toMatchObject({
      code: 'package_denied',
      message: expect.stringContaining(named),
    });
  }
  expect(index.requests).not.toContain('/simple/lib/');
});
