import { spawn } from 'node:child_process';
import { chmodSync, existsSync, lstatSync, readdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { finished } from '../support/finished.ts';
import { Installation, PYMCP } from '../support/installation.ts';
import { Repository } from '../support/repository.ts';

const TOKEN = 'ghp_0123456789abcdef';
const outer = folderWith({ 'work/.keep': '', 'kept/.keep': '', canary: 'canary' });
const installation = new Installation({ MCP_ALLOW_SYSTEM_ACCESS: 'true' });
const args = ['--writable', join(outer, 'work'), '--share', join(outer, 'kept'), '--session', 's'];
let agent: Agent;
beforeAll(async () => {
  agent = await installation.serve({ args });
});

async function imported(name: string, files: Record<string, string | Buffer>, share = 'work'): Promise<Repository> {
  const repository = new Repository(files, join(outer, share), name);
  await agent.must('import_files', { source: `/mnt/${share}/${name}` });
  return repository;
}
const again = (name: string) => agent.must('import_files', { source: `/mnt/work/${name}` });
const apply = (path: string, more = {}) => agent.call('apply_changes', { path, confirm: true, ...more });
const sh = async (command: string): Promise<string> =>
  (await agent.must('execute_shell', { command, confirm: true })).stdout;

describe('import', () => {
  test('a repository arrives working, with its edits and private files, and without credentials or hooks', async () => {
    const files = {
      '.gitignore': '\ufeff*.log\r\nbuild/\r\n',
      'a.py': 'one\n',
      'tracked.key': 'k',
      '.env.example': 'A=',
    };
    const repository = new Repository(files, join(outer, 'work'), 'first');
    repository.write({ 'forced.log': 'f' });
    repository.git('add', '-f', 'forced.log');
    repository.git('remote', 'add', 'origin', `https://me:${TOKEN}@git.example.com/a.git`);
    repository.git('config', 'http.extraheader', `Authorization: ${TOKEN}`);
    repository.git('config', 'core.fsmonitor', 'false');
    repository.write({ 'a.py': 'two\n', '.ENV': TOKEN, 'x.log': '', 'build/out': '', '.git/hooks/pre-commit': 'x' });
    repository.write({ deploy: `-----BEGIN OPENSSH PRIVATE KEY-----\n${TOKEN}`, 'private/data.csv': 'mine' }, 0o600);
    chmodSync(repository.path('private'), 0o700);
    symlinkSync(join(outer, 'canary'), repository.path('out'));
    symlinkSync('a.py', repository.path('in'));
    expect((await agent.python("open('/mnt/work/first/private/data.csv')")).text).toContain('import_files');

    const tried = await agent.must('import_files', { source: '/mnt/work/first', dry_run: true });
    expect((await agent.must('list_directory')).entries).toEqual([]);
    const result = await again('first');
    expect(result.changes).toEqual(tried.changes);
    expect(result.changes.created).toContain('first/.git/');
    expect(result.changes.created).toHaveLength(8);
    expect(result.skipped.map(({ path }: { path: string }) => path).sort()).toEqual([
      '.ENV',
      '.git/hooks/',
      'build/',
      'deploy',
      'out',
      'x.log',
    ]);
    expect(result.text).toContain('the history has them as they are: tracked.key');
    expect(await sh('cd first; git status --short; git log --format=%s; git fsck 2>&1; cat private/data.csv')).toBe(
      ' M a.py\nA  forced.log\n?? in\n?? private/\nA change\nmine',
    );
    expect(await sh(`grep -rlE '${TOKEN}|fsmonitor' first; git -C first remote get-url origin`)).toBe(
      'https://git.example.com/a.git\n',
    );
    await agent.must('undo', { checkpoint: 1, confirm: true });
    expect((await agent.must('list_directory')).entries).toEqual([]);
  });

  test.each([
    ['/mnt/work/first/out', 'leads out'],
    ['/mnt/work/first/.ENV', 'credential'],
    ['/mnt/work/first/deploy', 'credential'],
    ['/mnt/work/first/.git/config', 'never imported'],
    ['/mnt/work/../../etc', 'no shared folder'],
    ['/mnt/work/none', 'no such file'],
  ])('%s is refused', async (source, why) => {
    expect((await agent.call('import_files', { source })).error.message).toContain(why);
  });

  test('a file that is named is taken even if git ignores it, also by its path on the host', async () => {
    expect(await agent.must('import_files', { source: join(outer, 'work/first/x.log'), path: 'logs/' })).toMatchObject({
      path: 'logs/x.log',
    });
  });

  test("importing again brings the host's changes, and keeps the session's", async () => {
    const repository = await imported('twice', {
      host: '1',
      session: '1',
      both: '1',
      gone: '1',
      deleted: '1',
      'd/f': '1',
    });
    await sh('cd twice; echo 2 >session; echo 2 >both; rm deleted; git status');
    repository.write({ host: '3', 'new/f': '3' });
    for (const name of ['gone', 'd']) rmSync(repository.path(name), { recursive: true });
    repository.commit();
    repository.write({ both: '3' });
    expect(await again('twice')).toMatchObject({
      conflicts: ['twice/both'],
      changes: { deleted: ['twice/d/f', 'twice/gone'] },
    });
    expect(await sh('cd twice; cat host session both new/f; git status --short')).toBe(
      '32\n2\n3 M both\n D deleted\n M session\n',
    );
    await sh('rm twice/both');
    expect((await again('twice')).conflicts).toBeUndefined();
    expect(await agent.read('twice/both')).toBe('3');
  });

  test("after an undo of it, the host's newer file is not taken for the session's change", async () => {
    const repository = await imported('undone', { a: '1' });
    repository.write({ a: '2' });
    await again('undone');
    await agent.must('undo', { confirm: true });
    expect((await apply('undone')).changes.counts).toEqual({ created: 0, modified: 0, deleted: 0 });
    expect([repository.read('a'), await agent.read('undone/a')]).toEqual(['2', '1']);
  });
});

describe('write back', () => {
  test('only what the session changed is written, with its mode and line ends, and can be reverted', async () => {
    const files = {
      '.gitignore': '*.log\n',
      'dos.txt': 'a\r\nb\r\n',
      other: '1',
      old: '1',
      'was/f': '1',
      becomes: '1',
      run: '',
    };
    const repository = await imported('back', files);
    chmodSync(repository.path('dos.txt'), 0o640);
    repository.write({ other: 'uncommitted' });
    await agent.value("text = open('back/dos.txt').read(); open('back/dos.txt', 'w').write(text.replace('b', 'c'))");
    await sh(
      'cd back; rm -r old was becomes; echo f >was; mkdir becomes __pycache__ shop.egg-info; touch becomes/f __pycache__/x shop.egg-info/PKG-INFO a.log .envrc; chmod +x run',
    );
    const before = repository.git('status', '--short');
    expect((await apply('back', { confirm: false })).preview).toMatch(/host may run them unasked: \.envrc/);
    const tried = await apply('back', { dry_run: true });
    expect(tried.diffs).toContainEqual({
      path: 'dos.txt',
      diff: '--- dos.txt\n+++ dos.txt\n@@ -1,2 +1,2 @@\n a\n-b\n+c',
    });
    expect(repository.git('status', '--short')).toBe(before);

    expect(await apply('back')).toMatchObject({
      changes: {
        created: ['.envrc', 'becomes/f', 'was'],
        modified: ['dos.txt', 'run'],
        deleted: ['becomes', 'old', 'was/f'],
      },
      skipped: [{ path: 'a.log' }],
    });
    expect([repository.read('dos.txt'), repository.read('other')]).toEqual(['a\r\nc\r\n', 'uncommitted']);
    expect(['dos.txt', 'run'].map((name) => lstatSync(repository.path(name)).mode & 0o777)).toEqual([0o640, 0o755]);
    expect((await apply('back')).text).toContain('has all that');

    expect(await installation.pymcp(['apply', '--revert', 's:back'])).toMatchObject({ code: 0 });
    expect([repository.git('status', '--short'), lstatSync(repository.path('dos.txt')).mode & 0o777]).toEqual([
      before,
      0o640,
    ]);
    expect((await apply('back', { dry_run: true })).changes).toEqual(tried.changes);
  });

  test('if both sides changed a file, nothing is applied', async () => {
    const repository = await imported('clash', { a: '1', b: '1' });
    await sh('cd clash; echo 2 | tee a b c');
    repository.write({ b: '3', c: '3' });
    expect(await apply('clash')).toMatchObject({
      status: 'failed',
      error: { code: 'conflict' },
      conflicts: ['b', 'c'],
    });
    expect(repository.read('a')).toBe('1');
    expect((await apply('clash/a')).changes.modified).toEqual(['a']);
    repository.write({ a: 'later' });
    expect((await installation.pymcp(['apply', '--revert', 's:clash'])).stderr).toContain(
      'changed on the host since: a.',
    );
  });

  test('a revert that could not bring a file back changes nothing', async () => {
    const repository = await imported('blocked', { notes: 'only copy', 'd/a': '1', z: '1' });
    await sh('cd blocked; rm notes d/a; mkdir -p notes/deep; echo 2 | tee z notes/deep/a');
    expect((await apply('blocked')).status).toBe('ok');
    repository.write({ 'notes/deep/mine': 'm' });
    rmSync(repository.path('d'), { recursive: true });
    const revert = () => installation.pymcp(['apply', '--revert', 's:blocked']);
    expect([(await revert()).stderr, repository.read('z')]).toEqual([
      expect.stringMatching(/since: d, notes.deep.mine/),
      '2\n',
    ]);
    rmSync(repository.path('notes/deep/mine'));
    repository.write({ 'd/b': '' });
    expect((await revert()).code).toBe(0);
    expect(['notes', 'd/a', 'z'].map((name) => repository.read(name))).toEqual(['only copy', '1', '1']);
  });

  test('UTF-16 keeps its line ends, mixed ones are told of', async () => {
    const wide = (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le');
    const repository = await imported('ends', { wide: wide('a\r\nb\r\n'), mixed: 'a\r\nb\n' });
    await agent.value(`for name, code in ('ends/wide', 'utf-16'), ('ends/mixed', 'utf-8'):
  text = open(name, encoding=code).read().replace('b', 'c'); open(name, 'w', encoding=code).write(text)`);
    expect((await apply('ends')).text).toMatch(/Line ends change.*mixed/);
    expect(readFileSync(repository.path('wide'))).toEqual(wide('a\r\nc\r\n'));
  });

  test('line ends that were changed on purpose are written', async () => {
    const [text, script] = ['a\r\nb\r\n', '#!/bin/sh\r\nb\r\n'];
    const repository = await imported('meant', { alone: text, first: `${text}c\r\n`, script });
    await sh("cd meant; sed -i 's/\\r//' alone first");
    await sh("cd meant; sed -i 's/\\r//; s/^b/x/' first script");
    expect((await apply('meant')).text).toContain('Line ends change to LF in: alone, first, script');
    expect(['alone', 'first', 'script'].map((name) => repository.read(name))).toEqual([
      'a\nb\n',
      'a\nx\nc\n',
      '#!/bin/sh\nx\n',
    ]);
  });

  test('a preview shows a rename as a rename, and many edits as their lines', async () => {
    const lines = (word: string, count: number) => Array.from({ length: count }, (_, n) => `${word} ${n}\n`).join('');
    await imported('moved', { same: lines('a', 300), edited: lines('b', 300), long: lines('c', 9000) });
    await sh("cd moved; mv same new; sed '7s/b/x/' edited >other; rm edited; sed -i '0~20s/c/x/' long");
    const { preview, diffs } = await apply('moved', { dry_run: true });
    expect(preview).toContain('rename same to new, edited to other (edited); overwrite long.');
    expect(diffs[0].diff).toMatch(/^--- long\n.*\n@@ -17,7 \+17,7 @@\n/);
    await sh('cd moved; git checkout -q long');
    expect((await apply('moved', { dry_run: true })).diffs).toEqual([
      { path: 'new', diff: 'rename from same\nrename to new' },
      {
        path: 'other',
        diff: expect.stringMatching(/^rename from edited\nrename to other\n@@ -4,7 \+4,7 @@(\n.*){8}$/),
      },
    ]);
  });

  test('the patch of an upload names the folder that git apply needs', async () => {
    const repository = new Repository({ 'sub/f': 'one\n' });
    await installation.pymcp(['cp', repository.path('sub'), 's:uploaded']);
    await sh('echo two >uploaded/f');
    const inSub = { cwd: repository.path('sub'), env: installation.env };
    const { stderr } = await finished(spawn(process.execPath, [PYMCP, 'diff', 's:uploaded'], inSub));
    expect(stderr).toContain('--directory=sub');
  });

  test('it never writes in .git, through a link, outside, or over what was skipped, however that is spelt', async () => {
    const repository = new Repository(
      { '.gitignore': 'caf\u00e9.db\nvendor/\n', 'sub/f': '1' },
      join(outer, 'work'),
      'guarded',
    );
    repository.write({ '.env': TOKEN, 'caf\u00e9.db': 'data', 'vendor/lib': '', '.npmrc': `_authToken=${TOKEN}` });
    symlinkSync(outer, repository.path('out'));
    await again('guarded');
    const listing = () => [
      repository.git('status', '--short', '--ignored'),
      repository.read('.git/config'),
      readdirSync(outer),
    ];
    const before = listing();
    await sh(
      `cd guarded; echo x >>.git/config; mkdir .GIT '.git ' .g\u200cit; touch .GIT/config .env .Env .npmrc; ln -s /etc abs; ln -s .git/hooks h`,
    );
    expect((await apply('guarded')).skipped).toHaveLength(8);
    await sh(
      'cd guarded; : >.gitignore; mkdir out vendor; touch out/canary vendor/new cafe\u0301.db CAF\u00c9.DB; echo 2 >sub/f',
    );
    expect(listing()).toEqual(before);
    rmSync(repository.path('sub'), { recursive: true });
    symlinkSync(folderWith({ f: '1' }), repository.path('sub'));
    expect((await apply('guarded')).conflicts).toEqual(
      expect.arrayContaining(['CAF\u00c9.DB', 'cafe\u0301.db', 'out', 'sub/f', 'vendor']),
    );
    expect(repository.read('sub/f')).toBe('1');
  });

  test('without a grant the tool refuses, and the person uses diff or apply, also from a fork', async () => {
    const files = {
      'a b.txt': 'x\r\ny',
      'é"\t': '1\n',
      gone: '1\n',
      blob: Buffer.alloc(3000),
      run: '',
      long: 'a\n'.repeat(900),
    };
    const [repository, twin] = [await imported('asked', files, 'kept'), new Repository(files)];
    await sh(
      `cd asked; printf 'x\\r\\nz\\377' >'a b.txt'; echo 2 >>é*; rm gone; head -c 999 /dev/urandom >>blob; chmod +x run; : >empty; ln -s run link; seq 900 >long`,
    );
    expect((await apply('asked')).error).toMatchObject({
      code: 'read_only',
      next_step: expect.stringContaining('pymcp diff s:asked'),
    });
    await agent.must('fork_session', { name: 'copy' });
    twin.apply((await installation.pymcp(['diff', 'copy:asked'])).bytes);
    expect(await installation.pymcp(['apply', 's:asked'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('deleted  gone'),
    });
    for (const each of [repository, twin]) each.commit();
    expect(twin.git('ls-tree', 'HEAD')).toBe(repository.git('ls-tree', 'HEAD'));
    expect(existsSync(twin.path('empty'))).toBe(true);
  });

  test("an LFS pointer that git wrote in the copy does not replace the host's file", async () => {
    const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${'a'.repeat(64)}\nsize 4\n`;
    const repository = new Repository({ 'model.bin': pointer, a: 'one\n' }, join(outer, 'work'), 'lfs');
    // As the filter does on the host.
    repository.write({ 'model.bin': 'real' });
    await again('lfs');
    await sh('cd lfs; git checkout -- .; echo two >a');
    expect(await apply('lfs')).toMatchObject({
      changes: { modified: ['a'] },
      skipped: [{ path: 'model.bin', reason: expect.stringContaining('LFS pointer') }],
    });
    expect(repository.read('model.bin')).toBe('real');
  });

  test('under strict the person sees the diff, and `confirm` does not stand in', async () => {
    const asked: string[] = [];
    const person = (question: string) => (asked.push(question), { action: 'decline' as const });
    const strict = await new Installation({ PYMCP_POLICY: 'strict' }).serve({ args, person });
    const repository = new Repository({ a: 'one\n' }, join(outer, 'work'), 'strict');
    await strict.must('import_files', { source: '/mnt/work/strict' });
    await strict.must('edit_file', { path: 'strict/a', old_text: 'one', new_text: 'two' });
    expect((await strict.call('apply_changes', { path: 'strict', confirm: true })).error.code).toBe(
      'confirmation_declined',
    );
    expect([asked[0], repository.read('a')]).toEqual([expect.stringMatching(/-one\n +\+two/), 'one\n']);
  });
});
