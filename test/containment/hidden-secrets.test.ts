import { appendFileSync, chmodSync, linkSync, mkdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { createPymcp } from '../../src/index.ts';
import { folderWith } from '../support/cleanup.ts';
import { HttpServer } from '../support/http.ts';
import { Installation } from '../support/installation.ts';
import { Repository } from '../support/repository.ts';

const TOKEN = 'ghp_0123456789abcdef';
const repository = new Repository({ 'a.py': '1' });
repository.git('remote', 'add', 'origin', `https://me:${TOKEN}@git.example.com/a.git`);
const names = ['.env', 'deep/.aws/credentials', 'kaggle.json', '.Renviron', 'both/.env', 'settings/production.py'];
repository.write({
  'a.py': '2',
  '.envrc': '',
  'both/pyvenv.cfg': '',
  ...Object.fromEntries(names.map((name) => [name, TOKEN])),
});
linkSync(repository.path('.env'), repository.path('a-copy.csv'));
linkSync(repository.path('deep/.aws/credentials'), repository.path('notes.md'));
symlinkSync('settings/production.py', repository.path('.env.production'));
const latin = Buffer.from(repository.path('caf\xe9'), 'latin1');
mkdirSync(latin);
writeFileSync(Buffer.concat([latin, Buffer.from('/.env')]), TOKEN);
const installation = new Installation({ MCP_ALLOW_SYSTEM_ACCESS: 'true' });

test('by default credentials are kept from code and tools, also those that are saved later, and git works', async () => {
  const agent = await installation.serve({ args: ['--share', repository.folder] });
  const found = async () => (await agent.shell(`grep -Rl ${TOKEN} /mnt /workspace`)).stdout;
  expect(await found()).toBe('');
  expect(await agent.read('/mnt/repo/.env')).toMatch(/^# Hidden by pymcp/);
  expect((await agent.python("open('/mnt/repo/kaggle.json').read()", { dry_run: true })).text).toMatch(
    /Hidden by[^]*Notice: .*kaggle.json is hidden/,
  );
  expect((await agent.must('search_files', { pattern: TOKEN })).matches).toEqual([]);
  expect((await agent.shell('cd /mnt/repo; git log --format=%s; git diff --name-only')).stdout).toBe(
    'A change\na.py\n',
  );
  expect((await agent.must('import_files', { source: '/mnt/repo' })).skipped).toContainEqual({
    path: expect.stringContaining('notes.md'),
    reason: 'looks like a credential',
  });
  const replace = (path: string) => () => {
    repository.write({ saving: TOKEN });
    renameSync(repository.path('saving'), repository.path(path));
  };
  for (const change of [
    replace('.Renviron'),
    replace('deep/.env.local'),
    () => linkSync(repository.path('kaggle.json'), repository.path('later.bin')),
    () => appendFileSync(repository.path('.envrc'), `export TOKEN=${TOKEN}`),
    () => renameSync(repository.path('deep'), repository.path('moved')),
  ]) {
    change();
    await expect.poll(async () => (await agent.must('list_sessions')).sessions[0].state).toBe('stopped');
    expect(await found()).toBe('');
  }
});

test('the supervisor has given up the right to mount, and a namespace of code does not show what is covered', async () => {
  const agent = await installation.serve({ args: ['--share', repository.folder, '--session', 'mounts'] });
  const result = await agent.shell(`grep CapPrm /proc/1/status; mkdir /tmp/a /tmp/b /tmp/c
    unshare -Urm sh -c 'echo in; mount --bind /mnt/repo /tmp/a; mount -t overlay -o lowerdir=/mnt/repo:/tmp/c overlay /tmp/b
      umount /mnt/repo/.env; mount --move /mnt/repo/.env /tmp/c; grep -rl ${TOKEN} /tmp/a /tmp/b /mnt'`);
  const [, capabilities = '', rest] = /CapPrm:\s*(\w+)\n(.*)/s.exec(result.stdout) ?? [];
  expect([BigInt(`0x${capabilities}`) & (1n << 21n), rest]).toEqual([0n, 'in\n']);
});

test('the library hides them too', async () => {
  const pymcp = await createPymcp({ policy: { shares: [repository.folder] }, env: installation.env });
  const result = await pymcp.session('library').executePython({ code: "open('/mnt/repo/.env').read()" });
  await pymcp.close();
  expect(result).toMatchObject({ result: expect.stringContaining('Hidden by') });
});

test("a share that holds pymcp's state folder does not show it", async () => {
  const own = new Installation();
  chmodSync(own.folder, 0o755);
  await HttpServer.start(own);
  const token = (await own.pymcp(['token'])).stdout.trim();
  const agent = await own.serve({ args: ['--share', own.folder] });
  const state = `/mnt/${basename(own.folder)}/state`;
  expect([token, await agent.value(`import os; os.listdir('${state}')`)]).toEqual([
    expect.stringMatching(/\w{20}/),
    ['HIDDEN.txt'],
  ]);
  expect((await agent.call('import_files', { source: `${state}/tokens` })).error.code).toBe('forbidden');
});

test('a folder of many projects works, with more credentials than the engine can mount', async () => {
  const projects = Array.from({ length: 600 }, (_, at) => `p${at}`);
  const folder = join(folderWith(Object.fromEntries(projects.map((name) => [`all/${name}/.env`, TOKEN]))), 'all');
  for (const name of projects) for (let at = 0; at < 40; at++) mkdirSync(join(folder, name, `d${at}`));
  writeFileSync(join(folder, 'p599/a.txt'), 'mine');
  const agent = await installation.serve({ args: ['--share', folder, '--session', 'many'] });
  const read = `{open(f'/mnt/all/p{n}/.env').read()[:8] for n in range(600)} | {open('/mnt/all/p599/a.txt').read()}`;
  expect(await agent.value(read)).toEqual(['# Hidden', 'mine']);
  writeFileSync(join(folder, 'p599/d39/.env'), TOKEN);
  await expect.poll(async () => (await agent.must('list_sessions')).sessions[0].state).toBe('stopped');
});

test('--no-hide-secrets shows them, and doctor and the log name them', async () => {
  const exposed = /Code can read .*repo\/\.env, .*\.git\/config/;
  const off = { env: { PYMCP_HIDE_SECRETS: 'false' } };
  expect((await installation.pymcp(['doctor', '--share', repository.folder], off)).stdout).toMatch(exposed);
  const { agent, stderr } = await installation.start({
    args: ['--share', repository.folder, '--no-hide-secrets', '--session', 'shown'],
  });
  const tools = (await agent.client.listTools()).tools.map(({ name }) => name);
  expect([tools.includes('import_files'), tools.includes('apply_changes')]).toEqual([true, false]);
  await expect.poll(stderr).toMatch(exposed);
  expect(await agent.read('/mnt/repo/.env')).toBe(TOKEN);
});
