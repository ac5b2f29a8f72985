// @module-tag slow
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { randomName } from '../../src/base/files.ts';
import { withCore } from '../../src/cli/local.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import { atEnd, folderWith } from '../support/cleanup.ts';
import { wheel } from '../support/distributions.ts';
import { engine } from '../support/engine.ts';
import { TestIndex } from '../support/index-server.ts';
import { type Env, Installation, NO_HOST_SETTINGS, serve } from '../support/installation.ts';
import { certificate } from '../support/servers.ts';

async function install(env: Env, ...packages: string[]) {
  const agent = await serve({ ...NO_HOST_SETTINGS, ...env });
  return agent.call('install_packages', { packages, confirm: true }).finally(() => agent.client.close());
}

test('an extra index that answers 403 for what it lacks, or has only wheels of other machines, hides nothing', {
  tags: ['smoke'],
}, async () => {
  const foreign = ['linux_armv6l', 'manylinux_2_17_s390x'].map((platform) => ({
    ...wheel('lib', '9.0'),
    filename: `lib-9.0-py3-none-${platform}.whl`,
  }));
  const main = await TestIndex.start([wheel('lib', '1.0'), wheel('app', '1.0'), wheel('own', '9.0')]);
  const bucket = await TestIndex.start(foreign, { absent: 403 });
  const company = await TestIndex.start([wheel('own', '1.0')], { absent: 403, login: 'me:s3cret' });
  const env = { PIP_INDEX_URL: main.url, PIP_EXTRA_INDEX_URL: `${bucket.url} ${company.url}` };
  expect((await install(env, 'app', 'lib', 'own')).installed).toEqual(
    ['app', 'lib', 'own'].map((name) => ({ name, version: '1.0' })),
  );
});

test('a private index that refuses the login with 403 does not let a public namesake in', async () => {
  const main = await TestIndex.start([wheel('own', '9.0')]);
  const company = await TestIndex.start([wheel('own', '1.0')], { refusal: 403, login: 'me:s3cret' });
  const env = { PIP_INDEX_URL: main.url, PIP_EXTRA_INDEX_URL: company.url.replace('s3cret', 'expired') };
  expect((await install(env, 'own')).error).toMatchObject({ message: expect.stringContaining('answered 403') });
  expect(main.requests).toEqual([]);
});

test("uv's credentials, and pip's trusted-host and client-cert, reach an index that needs all three", async () => {
  const tls = certificate();
  const guarded = { ...tls, ca: readFileSync(tls.caFile), requestCert: true };
  const index = await TestIndex.start([wheel('lib', '1.0')], { tls: guarded, login: 'me:s3cret' });
  const env = {
    UV_DEFAULT_INDEX: `corp=${index.listening.url}/simple`,
    UV_INDEX_CORP_USERNAME: 'me',
    UV_INDEX_CORP_PASSWORD: 's3cret',
    PIP_TRUSTED_HOST: index.listening.host,
    PIP_CLIENT_CERT: join(folderWith({ pem: Buffer.concat([tls.cert, tls.key]) }), 'pem'),
  };
  expect((await install(env, 'lib')).installed).toEqual([{ name: 'lib', version: '1.0' }]);
  for (const without of [{ PIP_CLIENT_CERT: '' }, { PIP_TRUSTED_HOST: `${index.listening.host}0` }])
    expect((await install({ ...env, ...without }, 'lib')).error.code).toBe('index_unavailable');
});

test('under no-index, no index is asked, and the error says why', async () => {
  const index = await TestIndex.start([wheel('lib', '1.0')]);
  expect((await install({ PIP_INDEX_URL: index.url, PIP_NO_INDEX: '1' }, 'lib')).error.message).toMatch(
    /`no-index`.*PYMCP_INDEX_URL/,
  );
  expect(index.requests).toEqual([]);
});

test("with no index on the host, the image's is asked of a new sandbox, never of one whose volume code has used", async () => {
  const index = await TestIndex.start([wheel('lib', '1.0')]);
  const [tag, { docker }] = [randomName(4), await engine()];
  const container = await docker.createContainer({ Image: 'pymcp-python:latest' });
  await container.commit({ repo: 'pymcp-test', tag, changes: `ENV PIP_INDEX_URL=${index.url}` });
  await container.remove();
  atEnd(() => docker.getImage(`pymcp-test:${tag}`).remove({ force: true }));
  const env = {
    ...NO_HOST_SETTINGS,
    PYMCP_IMAGE: `pymcp-test:${tag}`,
    PIP_CONFIG_FILE: '/dev/null',
    UV_NO_CONFIG: '1',
  };
  const installation = new Installation(env);
  await installation.pymcp(['exec', '--session', 'used', "open('f', 'w').close()"]);
  await withCore(await loadSettings(installation.env), async (core) => {
    const session = await (await core.sessions()).open(core.profile('local'), 'used');
    expect((await session.sandbox()).hello.index_url).toBeNull();
  });
  const agent = (await installation.serve()).in('used');
  expect((await agent.must('install_packages', { packages: ['lib'], confirm: true })).installed).toHaveLength(1);
});
