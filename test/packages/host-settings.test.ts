import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { configFiles } from '../../src/gateway/config-files.ts';
import { readHostNetwork } from '../../src/gateway/host-settings.ts';
import { suits } from '../../src/gateway/package-index.ts';
import { readPipConfig } from '../../src/gateway/pip-config.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import { folderWith } from '../support/cleanup.ts';
import { certificate } from '../support/servers.ts';

const INDEX = 'https://index.example/simple';
const pip = (lines = `index-url = ${INDEX}`) => `[global]\n${lines}\n`;

/** `~` in a variable stands for the folder that has the files. */
async function onHost(files: Record<string, string | Buffer>, variables = {}, platform: NodeJS.Platform = 'linux') {
  const HOME = folderWith(files);
  const env = Object.entries<string>(variables).map(([name, value]) => [name, value.replace('~', HOME)]);
  return readHostNetwork(await loadSettings({ HOME, ...Object.fromEntries(env) }), platform);
}

test.each<[NodeJS.Platform, string, object]>([
  ['linux', '.config/pip/pip.conf', {}],
  ['linux', 'shared/pip/pip.conf', { XDG_CONFIG_DIRS: '/none:~/shared' }],
  ['linux', 'venv/pip.conf', { VIRTUAL_ENV: '~/venv' }],
  ['linux', 'shared/uv/uv.toml', { XDG_CONFIG_DIRS: '~/shared' }],
  ['darwin', 'Library/Application Support/pip/pip.conf', {}],
  ['win32', 'pip/pip.ini', {}],
  ['win32', 'Roaming/pip/pip.ini', { APPDATA: '~/Roaming' }],
  ['win32', 'Data/pip/pip.ini', { PROGRAMDATA: '~/Data' }],
  ['win32', 'Roaming/uv/uv.toml', { APPDATA: '~/Roaming' }],
  ['win32', 'Data/uv/uv.toml', { PROGRAMDATA: '~/Data' }],
])('on %s, %s is read, as Notepad saves it', async (platform, path, variables) => {
  const text = path.endsWith('.toml') ? `index-url = "${INDEX}"\n` : pip();
  const saved = Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le');
  expect((await onHost({ [path]: saved }, variables, platform)).index).toBe(INDEX);
});

test("macOS's own file is read, and either name of the null device turns pip's files off", () => {
  expect(configFiles({}, 'darwin').pip).toContain('/Library/Application Support/pip/pip.conf');
  for (const PIP_CONFIG_FILE of ['/dev/null', 'NUL']) expect(configFiles({ PIP_CONFIG_FILE }, 'win32').pip).toEqual([]);
});

test("uv's files add up, and its named indexes get the credentials of their variables", async () => {
  const files = {
    '.config/uv/uv.toml': `[[index]]\nname = "corp-main"\nurl = "${INDEX}"\ndefault = true\n`,
    'shared/uv/uv.toml': 'allow-insecure-host = ["http://Old.example:8080"]\n[[index]]\nurl = "https://b.example/"\n',
  };
  const variables = {
    XDG_CONFIG_DIRS: '~/shared',
    UV_INDEX: 'a=https://a.example/',
    UV_INDEX_A_PASSWORD: 'token',
    UV_INDEX_CORP_MAIN_USERNAME: 'me',
    UV_INDEX_CORP_MAIN_PASSWORD: 'p@ss/%41',
  };
  expect(await onHost(files, variables)).toMatchObject({
    index: 'https://me:p%40ss%2F%2541@index.example/simple',
    extraIndexes: ['https://:token@a.example/', 'https://b.example/'],
    trustedHosts: ['old.example:8080'],
  });
  expect((await onHost(files, { ...variables, UV_NO_CONFIG: '1' })).extraIndexes).toHaveLength(1);
});

test('no-index holds in each spelling, unless the operator names an index', async () => {
  const set = { '.pip/pip.conf': pip('no_index = Yes') };
  expect((await onHost(set)).noIndex).toBe(true);
  expect((await onHost({}, { PIP_NO_INDEX: '1' })).noIndex).toBe(true);
  expect((await onHost({ '.config/uv/uv.toml': '[pip]\nno-index = true' })).noIndex).toBe(true);
  expect((await onHost(set, { PIP_NO_INDEX: 'false' })).noIndex).toBe(false);
  expect((await onHost(set, { PYMCP_INDEX_URL: INDEX })).noIndex).toBe(false);
});

test('a list of trusted hosts can go on over lines, with ports', async () => {
  const files = { '.pip/pip.conf': pip('trusted-host = a.example\n  nexus:8443\n  [::1]:8443\ntimeout: 60') };
  expect((await onHost(files)).trustedHosts).toEqual(['a.example', 'nexus:8443', '[::1]:8443']);
});

test("roots come from a file under the home folder, and from OpenSSL's folder", async () => {
  const root = readFileSync(certificate().caFile, 'utf8').trim();
  expect((await onHost({ 'ca.pem': root, '.pip/pip.conf': pip('cert = ~/ca.pem') })).certificates).toContain(root);
  expect((await onHost({ 'certs/0a1b2c3d.0': root }, { SSL_CERT_DIR: '~/certs' })).certificates).toContain(root);
});

test.each([
  [{ '.config/uv/uv.toml': 'index = "x"' }, {}, /uv.toml cannot be read: index: /],
  [{ 'key.pem': 'not a key' }, { PIP_CLIENT_CERT: '~/key.pem' }, /client certificate .*key.pem/],
  [{}, { SSL_CLIENT_CERT: '~/gone.pem' }, /gone.pem.*no such file/],
])('a setting that cannot be used is named (%#)', async (files, variables, message) => {
  await expect(onHost(files, variables)).rejects.toThrow(message);
});

test("any value that pip could have written is read back from pip's file", () => {
  const word = fc.stringMatching(/^(https?:\/\/)?[a-z][a-z0-9.-]{0,8}(:[0-9]{1,4})?$/);
  fc.assert(
    fc.property(fc.array(word, { minLength: 1, maxLength: 4 }), fc.constantFrom(' ', '\n\t', '\r\n  '), (all, gap) => {
      const folder = folderWith({ conf: pip(`trusted-host = ${all.join(gap)}`) });
      expect(readPipConfig([join(folder, 'conf')], {})).toEqual({ 'trusted-host': all.join(' ') });
    }),
    { numRuns: 50 },
  );
});

test.each([
  ['a-1.tar.gz', true],
  ['a-1-py2.py3-none-any.whl', true],
  ['a-1-cp39-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64.whl', true],
  ['a-1-2-cp313-cp313-musllinux_1_2_x86_64.whl', true],
  ['a-1-cp313-cp313-linux_armv6l.whl', false],
  ['a-1-cp313-cp313-manylinux_2_36_loongarch64.whl', false],
  ['a-1-cp313-cp313-linux_aarch64.whl', false],
  ['a-1-cp313-cp313-macosx_11_0_x86_64.whl', false],
  ['a-1-cp313-cp313-pyodide_2025_0_wasm32.whl', false],
  ['a-1-pp310-pypy310_pp73-manylinux2014_x86_64.whl', false],
])('%s suits an x86-64 sandbox: %s', (filename, expected) => expect(suits(filename, ['x86_64'])).toBe(expected));
