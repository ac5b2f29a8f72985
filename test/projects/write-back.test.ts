import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { WriteBacks } from '../../src/shares/write-back.ts';
import { HostTree } from '../../src/shares/host-tree.ts';
import { digestsOf } from '../../src/shares/entry.ts';
import type { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';
import { Repository } from '../support/repository.ts';

const share = join(folderWith({ 'work/.keep': '' }), 'work');
const installation = new Installation({ MCP_ALLOW_SYSTEM_ACCESS: 'true' });
let agent: Agent;
beforeAll(async () => {
  agent = await installation.serve({ args: ['--writable', share, '--session', 's'] });
});

async function imported(name: string, files: Record<string, string>): Promise<Repository> {
  const repository = new Repository(files, share, name);
  await agent.must('import_files', { source: `/mnt/work/${name}` });
  return repository;
}
const sh = (command: string) => agent.must('execute_shell', { command, confirm: true });
const apply = (path: string) => agent.call('apply_changes', { path, confirm: true });

test('what a timer does after the preview does not reach the host, by the tool or the command', async () => {
  const repository = await imported('timer', { a: 'a', b: 'b' });
  await sh(
    'cd timer; echo edit > a; (while [ ! -e /tmp/go ]; do sleep 0.05; done; echo x > .envrc; rm b; touch /tmp/done) >/dev/null 2>&1 &',
  );
  await agent.must('apply_changes', { path: 'timer', dry_run: true });
  await installation.pymcp(['apply', 's:timer', '--dry-run']);
  await sh('touch /tmp/go; while [ ! -e /tmp/done ]; do sleep 0.05; done');
  expect(await installation.pymcp(['apply', 's:timer'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('delete b'),
  });
  expect(await apply('timer')).toMatchObject({
    status: 'needs_confirmation',
    preview: expect.stringContaining('create .envrc'),
  });
  expect(repository.git('status', '--short')).toBe('');
  await apply('timer');
  expect(repository.git('status', '--short')).toBe(' M a\n D b\n?? .envrc\n');
});

test.each([
  ['ignored', 'mv src build; echo edited >> build/b.py', ''],
  ['credential', 'mv src/a.py .env', ''],
  ['cache', 'mv src node_modules', ''],
  ['part', 'mv src/a.py moved.py', '/src'],
])('half of a move is not written: %s', async (name, move, part) => {
  const repository = await imported(name, {
    '.gitignore': 'build/',
    'src/a.py': 'a',
    'src/b.py': 'b',
    'src/old': 'old',
    'src/x': 'x',
  });
  await sh(`cd ${name}; rm src/old; ${move}`);
  const result = await apply(name + part);
  expect(result.skipped, result.text).toContainEqual({ path: 'src/a.py', reason: expect.stringContaining('moved to') });
  expect(repository.git('status', '--short')).toBe(' D src/old\n');
  expect((await installation.pymcp(['diff', `s:${name}${part}`])).stdout).toBe('');
});

test('a preview of the whole holds for a part, and one of a part does not spoil that of the whole', async () => {
  const repository = await imported('parts', { 'src/a': 'a', b: 'b' });
  const preview = (path: string) => agent.must('apply_changes', { path, dry_run: true });
  await sh('cd parts; echo 1 > src/a; echo 1 > b; mkdir new; echo x > new/.env');
  await preview('parts');
  await preview('parts/src');
  expect([(await apply('parts')).status, readdirSync(repository.folder).includes('new')]).toEqual(['ok', false]);
  await sh('cd parts; echo 2 > src/a; echo 2 > b');
  await preview('parts');
  expect((await apply('parts/b')).status).toBe('ok');
  await sh('cd parts; echo 3 > b');
  await preview('parts');
  await sh('cd parts; echo 4 > b');
  expect(await apply('parts/b')).toMatchObject({
    status: 'needs_confirmation',
    preview: expect.stringContaining('-2\n+4'),
  });
});

test('a damaged record of earlier changes does not stand in the way', async () => {
  const repository = await imported('damaged', { a: 'a' });
  const applied = join(installation.stateDir, 'applied');
  for (const damage of ['', '{"format":1}']) {
    await sh('echo more >> damaged/a');
    expect((await apply('damaged')).status).toBe('ok');
    writeFileSync(join(applied, readdirSync(applied).sort().at(-1) ?? '', 'record.json'), damage);
  }
  expect((await installation.pymcp(['apply', '--revert', 's:damaged'])).stderr).toContain('cannot be read');
  await sh('echo more >> damaged/a');
  expect([(await apply('damaged')).status, repository.read('a')]).toEqual(['ok', 'amore\nmore\nmore\n']);
});

test('when taking back a failed apply fails too, the error names what the host has, and no later apply builds on it', async () => {
  const [folder, state] = [folderWith({ a: 'old', b: 'old' }), folderWith()];
  using tree = new HostTree(folder);
  const before = await tree.versionOf('a');
  const after = before && { ...before, content: digestsOf(Buffer.from('new')) };
  const applied = {
    principal: 'p',
    session: 's',
    root: '',
    source: '',
    share: folder,
    near: '',
    steps: ['a', 'b'].map((path) => ({ path, before, after })),
  };
  const writeBacks = new WriteBacks(state, 'server');
  const copy = () => join(state, 'applied', readdirSync(join(state, 'applied'))[0] ?? '', '0');
  const failing = writeBacks.apply(applied, ({ path }) => {
    // The host changes the second file, which fails the apply, and the copy of the first is lost.
    if (path === 'b') {
      writeFileSync(join(folder, 'b'), 'theirs');
      rmSync(copy());
    }
    return [Buffer.from('new')];
  });
  await expect(failing).rejects.toThrow(/so did taking it back.*not as they were before: a\.$/);
  await expect(writeBacks.apply(applied, () => [])).rejects.toThrow('Nothing was applied');
  writeFileSync(copy(), 'old');
  expect(await writeBacks.recover(async () => true, 30)).toEqual([expect.stringContaining('were taken back')]);
  expect([await tree.versionOf('a'), readFileSync(join(folder, 'b'), 'utf8')]).toEqual([before, 'theirs']);
});
