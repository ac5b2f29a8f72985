// @module-tag slow
// With what the real git-lfs, uv and Poetry write.
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { project, wheel } from '../support/distributions.ts';
import { finished } from '../support/finished.ts';
import { TestIndex } from '../support/index-server.ts';
import { Installation, PYMCP } from '../support/installation.ts';
import { run } from '../support/programs.ts';
import { ANY_GIT, Repository } from '../support/repository.ts';
import { fromConda } from '../support/tools.ts';

const share = join(folderWith({ 'work/.keep': '' }), 'work');
const published = [wheel('app', '1.0', { requires: ['lib'] }), wheel('lib', '1.0'), wheel('checker', '1.0')];
let [installation, agent, index] = [] as unknown as [Installation, Agent, TestIndex];
let env: NodeJS.ProcessEnv;
beforeAll(async () => {
  const tools = await fromConda('project-tools', ['git-lfs', 'poetry', 'python=3.13', 'uv']);
  index = await TestIndex.start(published);
  const newer = await TestIndex.start([...published, wheel('app', '2.0'), wheel('lib', '2.0')]);
  installation = new Installation({ MCP_ALLOW_SYSTEM_ACCESS: 'true', PYMCP_INDEX_URL: newer.url });
  agent = await installation.serve({ args: ['--writable', share, '--session', 's'] });
  const own = {
    PATH: `${tools}:${process.env.PATH}`,
    HOME: folderWith(),
    no_proxy: '*',
    PYTHON_KEYRING_BACKEND: 'keyring.backends.null.Keyring',
  };
  env = { ...ANY_GIT, ...installation.env, ...own };
});

const onHost = (repository: Repository, script: string) =>
  run('bash', ['-ec', `set -o pipefail; pymcp() { node ${PYMCP} "$@"; }; ${script}`], { cwd: repository.folder, env });
const sh = async (command: string): Promise<string> =>
  (await agent.must('execute_shell', { command, confirm: true })).stdout;

test('with Git LFS, both sides are clean, a checkout gives the real file, and commits come back with theirs', {
  tags: 'smoke',
}, async () => {
  const repository = new Repository({ 'code.py': 'one\n' }, share, 'lfs');
  await onHost(
    repository,
    `git lfs install --local; git lfs track '*.bin'; echo old >a.bin; git add -A; git commit -qm old
    seq 300000 >a.bin; echo b >b.bin; echo c >c.bin; git add -A; git commit -qm new; echo edited >b.bin; touch c.bin`,
  );
  await agent.must('import_files', { source: '/mnt/work/lfs' });
  expect(await sh('cd lfs; git status -s')).toBe(' M b.bin\n');
  expect(
    await sh('cd lfs; git checkout -q HEAD~ a.bin; cat a.bin; git reset -q --hard; cat b.bin; tail -1 a.bin'),
  ).toBe('old\nb\n300000\n');
  await onHost(repository, 'git checkout -q b.bin');
  await sh('cd lfs; git checkout -- .; git show HEAD:a.bin >a.bin');
  expect((await agent.must('apply_changes', { path: 'lfs', confirm: true })).skipped).toMatchObject([
    { path: 'a.bin' },
  ]);

  await sh('cd lfs; echo two >code.py; seq 5 >a.bin; echo d >d.bin; git add -A');
  expect(await onHost(repository, 'pymcp diff s:lfs | git apply --check -v 2>&1')).toBe('Checking patch code.py...\n');
  await sh('cd lfs; git commit -qm mine');
  const elsewhere = spawn(process.execPath, [PYMCP, 'diff', '--commits', 's:lfs'], { cwd: folderWith(), env });
  expect(await finished(elsewhere)).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('in the repository'),
  });
  await onHost(repository, 'pymcp diff --commits s:lfs | git am; git lfs fsck');
  expect(await onHost(repository, 'git status -s; cat d.bin code.py; tail -1 a.bin')).toBe('d\ntwo\n5\n');
  expect(await sh('cd lfs; git status -s; git rev-parse HEAD:')).toBe(repository.git('rev-parse', 'HEAD:'));
});

const BUILD = project('shop');
const PYPROJECT = `${BUILD['pyproject.toml']}[project]
name = "shop"\nversion = "1.0"\nrequires-python = ">=3.10"\ndependencies = ["app"]
[dependency-groups]\ndev = ["checker"]\n`;

test.each([
  ['uv', 'uv lock --default-index $0', ''],
  ['pylock', 'uv lock --default-index $0; uv export --frozen -o pylock.toml; rm uv.lock', ''],
  ['poetry', 'poetry source add own $0; poetry lock', ''],
  [
    'member',
    `mkdir in; git mv backend.py pyproject.toml src in; printf '[tool.uv.workspace]\\nmembers = ["in"]' >pyproject.toml; uv lock --default-index $0`,
    '/in',
  ],
])('a lock file from %s holds, though the mirror has newer versions', async (name, lock, part) => {
  await onHost(new Repository({ ...BUILD, 'pyproject.toml': PYPROJECT }, share, name), lock.replace('$0', index.url));
  const own = agent.in(name);
  expect((await own.must('import_files', { source: `/mnt/work/${name}` })).text).toContain(`\`project: "${name}"\``);
  index.requests.length = 0;
  const { installed } = await own.must('install_packages', { project: name + part, confirm: true });
  expect(installed.map((each: Fields) => `${each.name} ${each.version}`)).toEqual([
    'app 1.0',
    'checker 1.0',
    'lib 1.0',
    'shop 1.0',
  ]);
  expect([await own.value('import shop; shop.__file__'), index.requests]).toEqual([
    `/workspace/${name}${part}/src/shop.py`,
    [],
  ]);
});
