// @module-tag kubernetes
// The lock files here are written by hand. ../projects/real-projects.test.ts has uv's and Poetry's own.
import { beforeAll, expect, test } from 'vitest';
import { sha256 } from '../../src/base/text.ts';
import type { Agent, Fields } from '../support/agent.ts';
import { project, wheel } from '../support/distributions.ts';
import { TestIndex } from '../support/index-server.ts';
import { serve } from '../support/installation.ts';

const FILES = [
  ...['1.0', '2.0'].flatMap((version) => [wheel('app', version, { requires: ['lib'] }), wheel('lib', version)]),
  ...['checker', 'writer', 'plugin'].map((name) => wheel(name, '1.0')),
];
const LOCKED = ['app', 'lib', 'checker', 'writer', 'plugin'];
const hashOf = (name: string) => sha256(FILES.find((each) => each.name === name)?.content ?? '');
const urlOf = (name: string) => `https://files.example.com/${name}-1.0-py3-none-any.whl`;

const BUILD = project('shop');
const STANDARD = `${BUILD['pyproject.toml']}[project]
name = "shop"
version = "1.0"
requires-python = ">=3.10"
dependencies = ["app"]
optional-dependencies = { more = ["plugin"], all = ["shop[more]"] }
[dependency-groups]
tests = ["checker"]
dev = [{ include-group = "tests" }]
docs = ["writer"]
`;
const POETRY = `${BUILD['pyproject.toml']}[tool.poetry]
dependencies = { python = "^3.10", app = "^1.0 || ^2.0", plugin = { version = "~1.0", optional = true } }
extras = { more = ["plugin"] }
group.dev.dependencies = { checker = "*", old = { version = "1", python = "<3.9" } }
group.docs = { optional = true, dependencies = { writer = "1.0" } }
`;
const each = (entry: (name: string) => string) => LOCKED.map(entry).join('\n');
const MARKERS: Fields = {
  checker: "'dev' in dependency_groups",
  writer: "'docs' in dependency_groups",
  plugin: "'more' in extras",
};

const LOCKS = {
  'uv.lock': {
    'pyproject.toml': STANDARD,
    'uv.lock': `version = 1\nrequires-python = ">=3.10"
[[package]]\nname = "shop"\nversion = "1.0"\nsource = { editable = "." }\ndependencies = [{ name = "app" }]
optional-dependencies = { more = [{ name = "plugin" }] }
dev-dependencies = { dev = [{ name = "checker" }], docs = [{ name = "writer" }] }
${each(
  (name) => `[[package]]\nname = "${name}"\nversion = "1.0"\nsource = { registry = "https://index.example.com/simple" }
dependencies = [${name === 'app' ? '{ name = "lib" }' : ''}]\nwheels = [{ url = "${urlOf(name)}", hash = "sha256:${hashOf(name)}" }]`,
)}`,
  },
  'poetry.lock': {
    'pyproject.toml': POETRY,
    'poetry.lock': each(
      (name) =>
        `[[package]]\nname = "${name}"\nversion = "1.0"\nfiles = [{ file = "x", hash = "sha256:${hashOf(name)}" }]`,
    ),
  },
  'pylock.toml': {
    'pyproject.toml': STANDARD,
    'pylock.toml': `lock-version = "1.0"\nextras = ["more"]\ndependency-groups = ["dev", "docs"]\ndefault-groups = ["dev"]
${each(
  (name) => `[[packages]]\nname = "${name}"\nversion = "1.0"\n${MARKERS[name] ? `marker = "${MARKERS[name]}"` : ''}
wheels = [{ url = "${urlOf(name)}", hashes = { sha256 = "${hashOf(name)}" } }]`,
)}`,
  },
};

let all: Agent;
beforeAll(async () => {
  all = await serve({ PYMCP_INDEX_URL: (await TestIndex.start(FILES)).url });
});

async function withFiles(session: string, files: Record<string, string>): Promise<Agent> {
  const agent = all.in(session);
  // As an editor on Windows saves them.
  for (const [name, text] of Object.entries(files)) await agent.write(`shop/${name}`, text.replaceAll('\n', '\r\n'));
  return agent;
}
const install = (agent: Agent, more: Fields = {}) => agent.call('install_packages', { project: 'shop', ...more });
const versions = (result: Fields) =>
  result.installed?.map(({ name, version }: Fields) => `${name} ${version}`) ?? result.text;

test.each(Object.entries(LOCKS))(
  '%s gives its versions and hashes through the mirror, and the project in place',
  async (lock, files) => {
    const agent = await withFiles(lock, { ...BUILD, ...files });
    const tried = await install(agent, { groups: ['docs'], extras: ['more'], dry_run: true });
    expect([versions(tried), tried.unresolved.length]).toEqual([['app 1.0', 'lib 1.0', 'plugin 1.0', 'writer 1.0'], 1]);
    expect((await install(agent)).status).toBe('needs_confirmation');
    const done = await install(agent, { confirm: true });
    expect(versions(done)).toEqual(['app 1.0', 'checker 1.0', 'lib 1.0', 'shop 1.0']);
    expect(done.notices.join()).toMatch(new RegExp(`from ${lock}, with the group\\(s\\) dev.*also has.*docs`));
    expect(await agent.value('import shop; shop.__file__')).toBe('/workspace/shop/src/shop.py');
    await agent.must('undo', { confirm: true });

    await agent.must('edit_file', { path: `shop/${lock}`, old_text: hashOf('lib'), new_text: '0'.repeat(64) });
    expect((await install(agent, { confirm: true })).error).toMatchObject({
      code: 'install_failed',
      message: expect.stringMatching(/hash/i),
    });
    expect((await install(agent, { groups: ['none'] })).error.message).toMatch(/no group "none".*docs/);
  },
);

test.each(Object.entries(LOCKS))('%s is said to be out of date', async (lock, files) => {
  const edited = files['pyproject.toml'].replace('["app"]', '["app>1"]').replace('^1.0 || ^2.0', '^2.0');
  const agent = await withFiles(`stale-${lock}`, { ...files, 'pyproject.toml': edited });
  expect((await install(agent, { dry_run: true })).text).toMatch(/is out of date.*app>/);
});

test('without a lock file, pyproject.toml and requirements files decide', async () => {
  const plan = async (name: string, files: Record<string, string>, more = {}) =>
    versions(await install(await withFiles(name, files), { dry_run: true, ...more }));
  const latest = ['app 2.0', 'checker 1.0', 'lib 2.0'];
  expect(await plan('standard', { 'pyproject.toml': `\ufeff${STANDARD}` }, { extras: ['all'] })).toEqual([
    ...latest,
    'plugin 1.0',
  ]);
  expect(await plan('poetry', { 'pyproject.toml': POETRY })).toEqual(latest);
  const listed = { 'requirements.txt': 'app<2', 'requirements-dev.txt': 'checker', 'requirements/docs.txt': 'writer' };
  expect(await plan('listed', listed)).toEqual(['app 1.0', 'checker 1.0', 'lib 2.0']);
  expect(await plan('listed', {}, { groups: ['docs'] })).toEqual(['app 1.0', 'lib 2.0', 'writer 1.0']);
  expect(await plan('listed', { 'dev-requirements.txt': 'plugin' })).toEqual([
    'app 1.0',
    'checker 1.0',
    'lib 2.0',
    'plugin 1.0',
  ]);
  expect(await plan('older', { 'setup.cfg': '[options]\npython_requires = <3.12' })).toContain('requires Python <3.12');
  expect(await plan('empty', { a: '' })).toContain('has nothing to install');
  expect(await plan('broken', { 'pyproject.toml': '[project' })).toContain('pyproject.toml cannot be used');
  const member = `${STANDARD}[tool.uv.sources]\napp = { workspace = true }`;
  expect(await plan('member', { 'pyproject.toml': member })).toContain('takes app from a source of its own');
});

test.each([
  ['standard', STANDARD.replace('>=3.10', '>=3.8,<3.12')],
  ['poetry', POETRY.replace('^3.10', '~3.11')],
])('a %s project for another Python is told how to get that', async (name, text) => {
  expect((await install(await withFiles(`old-${name}`, { 'pyproject.toml': text }))).error).toMatchObject({
    code: 'python_version_mismatch',
    next_step: expect.stringMatching(/pymcp setup --python 3\.11|has Python 3\.1[01]/),
  });
});
