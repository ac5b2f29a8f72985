// What ./git-parity.test.ts does not come upon by chance.
import { existsSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';
import { Repository } from '../support/repository.ts';

const outer = folderWith({ 'work/.keep': '', 'ran/.keep': '', 'home/ignore': '*.mine\n' });
const share = join(outer, 'work');
const persons = folderWith({
  config: `[core]\nautocrlf = true\nexcludesFile = ${outer}/home/ignore\n[user]\nname = Ann Host\nemail = ann@example.com`,
});
const installation = new Installation({ MCP_ALLOW_SYSTEM_ACCESS: 'true', GIT_CONFIG_GLOBAL: '/dev/null' });
const args = ['--writable', share, '--session', 's'];
let agent: Agent;
beforeAll(async () => {
  agent = await installation.serve({ args });
});

const take = (source: string, more = {}, who = agent) =>
  who.must('import_files', { source: `/mnt/work/${source}`, ...more });
const sh = async (command: string, who = agent): Promise<string> =>
  (await who.must('execute_shell', { command: `set -e; ${command}`, confirm: true })).stdout;
const apply = (path: string, who = agent) => who.must('apply_changes', { path, confirm: true });
const commits = (path: string) => installation.pymcp(['diff', '--commits', `s:${path}`]);

test('no hook and no setting of a repository runs a program, on the host or for a diff in the sandbox', async () => {
  const repository = new Repository({ 'sub/a': 'one\n', 'sub/.env': 'A=1', '.gitignore': '*.log\n' }, share, 'hostile');
  const [ran, program] = [join(outer, 'ran'), join(outer, 'program')];
  const settings =
    `core.fsmonitor core.pager core.editor core.sshCommand core.askPass core.gitProxy core.alternateRefsCommand
    diff.external diff.x.command diff.x.textconv merge.x.driver filter.x.clean filter.x.smudge filter.x.process gpg.program
    credential.helper remote.origin.uploadpack uploadpack.packObjectsHook pager.config pager.ls-files pager.rev-parse
    pager.diff-tree pager.rev-list`.split(/\s+/);
  const hooks = 'post-index-change reference-transaction post-checkout pre-commit pre-auto-gc fsmonitor-watchman';
  const arm = (path: string) => `for key in ${settings.join(' ')}; do git config $key ${path}; done
    git config log.showSignature true; git config remote.origin.url ext::${path}; git config protocol.ext.allow always
    git config remote.origin.promisor true; git config extensions.partialClone origin; git config alias.ls-files '!${path}'
    echo '* filter=x diff=x merge=x' >.git/info/attributes; mkdir -p .git/hooks
    for hook in ${hooks}; do cp ${path} .git/hooks/$hook; done`;
  repository.sh(`printf '#!/bin/sh\\ntouch ${ran}/$$\\n' >${program}; chmod +x ${program}; echo B=2 >sub/.env; touch sub/a
    git update-index --add --cacheinfo 100644,${'1'.repeat(40)},sub/lacking; ${arm(program)}`);
  for (const [source, path] of [
    ['hostile', 'hostile'],
    ['hostile/sub', 'part'],
  ] as const) {
    await take(source, { path });
    await sh(`cd ${path}; git reset -q; echo x >new.log; echo x >${path}.txt; git add -A; git commit -qm new`);
    for (const flags of [[], ['--commits']]) await installation.pymcp(['diff', ...flags, `s:${path}`]);
    expect((await apply(path)).changes.created).toEqual([`${path}.txt`]);
  }
  expect(readdirSync(ran)).toEqual(['.keep']);
  repository.sh('git status || true');
  expect(readdirSync(ran).length).toBeGreaterThan(1);

  new Repository({ a: 'one\n' }, share, 'armed');
  await take('armed');
  await sh(
    `cd armed; echo two >a; git commit -qam two; printf '#!/bin/sh\\ntouch /tmp/ran' >/tmp/program; chmod +x /tmp/program; ${arm('/tmp/program')}`,
  );
  expect([(await commits('armed')).stdout, await sh('ls /tmp')]).toEqual([
    expect.stringContaining('+two'),
    expect.not.stringMatching(/^ran$/m),
  ]);
});

test("the person's own settings hold: line ends, their ignore file and their name", async () => {
  const env = { GIT_CONFIG_GLOBAL: join(persons, 'config') };
  const own = await new Installation({ MCP_ALLOW_SYSTEM_ACCESS: 'true', ...env }).serve({ args });
  const repository = new Repository({ a: 'one\n' }, share, 'windows');
  repository.sh('rm a; git -c core.autocrlf=true checkout -q a; touch notes.mine');
  expect((await take('windows', {}, own)).skipped).toContainEqual({ path: 'notes.mine', reason: 'ignored' });
  const script =
    'cd windows; git status -s; cat -v a; touch b.mine; git commit -qm x --allow-empty; git log -1 --format=%an';
  expect(await sh(script, own)).toBe('one^M\nAnn Host\n');
  expect((await apply('windows', own)).skipped).toEqual([{ path: 'b.mine', reason: 'ignored' }]);
});

test('a stash and a rebase in progress arrive, and a subfolder says that it lacks them', async () => {
  const repository = new Repository({ 'sub/a': 'one\n' }, share, 'midway');
  repository.sh(`git checkout -qb topic; echo topic >sub/a; git commit -qam topic; git checkout -q main; echo main >sub/a
    git commit -qam main; echo kept >sub/a; git stash -q; git checkout -q topic; git rebase main || true`);
  await take('midway');
  const LOOK = 'git status -s; git stash list; git status | head -1';
  expect(await sh(`cd midway; ${LOOK}`)).toBe(repository.sh(LOOK));
  expect(
    await sh(
      'cd midway; echo both >sub/a; git add sub; GIT_EDITOR=: git rebase --continue >/dev/null; git log --format=%s',
    ),
  ).toBe('topic\nmain\nA change\n');
  expect((await take('midway/sub')).text).toMatch(
    /stashes and any merge or rebase in progress stay in \/mnt\/work\/midway/,
  );
  expect(await sh('cd sub; git status -s')).toBe('UU a\n');
});

test('a committed fixture that is named like a credential arrives and can be edited, but not one that has changed', async () => {
  const repository = new Repository(
    { 'tests/.env': 'A=1\n', 'tests/.ssh/config': 'x', '.env': 'B=\n' },
    share,
    'fixtures',
  );
  repository.write({ '.env': 'B=real', 'tests/.ssh/id_rsa': 'real' });
  const { text, skipped } = await take('fixtures');
  expect(text).toContain('as they are: tests/.env, tests/.ssh/config.');
  expect(skipped.map(({ path }: { path: string }) => path)).toEqual(['.env', 'tests/.ssh/id_rsa', '.git/hooks/']);
  expect(await sh('cd fixtures; git status -s; grep -r real . || true; echo A=2 | tee tests/.env >.env')).toBe('');
  expect((await apply('fixtures')).changes).toMatchObject({ modified: ['tests/.env'], created: [] });
  expect(repository.read('.env')).toBe('B=real');
});

test('nothing of a repository outside the share is copied, though its rules hold', async () => {
  const main = new Repository(
    { '.gitignore': '*.csv\n', secret: 'outside', 'in/.env': 'A=1', 'in/a': '' },
    outer,
    'beyond',
  );
  main.sh(`git worktree add -q ${share}/linked; rm ${share}/linked/secret; touch ${share}/linked/pay.csv
    git clone -q --shared . ${share}/borrowed; rm ${share}/borrowed/secret; mkdir ${share}/pointing`);
  symlinkSync(main.path('.git'), join(share, 'pointing/.git'));
  expect((await take('linked')).skipped.map(({ path }: { path: string }) => path)).toEqual([
    'in/.env',
    '.git',
    'pay.csv',
  ]);
  expect((await take('pointing')).text).toContain('the repository is outside the share');
  expect((await take('borrowed/in')).text).toContain('objects are in another place');
  expect((await take('borrowed')).text).toContain('some history may be missing');
  expect(await sh("find linked pointing in borrowed -type f \\( -name .env -o -path '*/objects/*' \\)")).toBe('');
});

test("the stored form of any filter does not replace the host's file, and a commit of such a file is refused", async () => {
  const repository = new Repository({ '.gitattributes': '*.enc filter=rot\n' }, share, 'filtered');
  repository.sh(`for way in clean smudge; do git config filter.rot.$way 'tr a-z n-za-m'; done
    for text in old new; do echo $text | tee a.enc >b.enc; git add -A; git commit -qm $text; done`);
  await take('filtered');
  expect(await sh('cd filtered; git status -s; echo x >a.enc; git checkout -- .; cat a.enc')).toBe('new\n');
  await sh('cd filtered; git checkout HEAD~ -- a.enc; echo edited >b.enc');
  expect(await apply('filtered')).toMatchObject({
    changes: { modified: ['b.enc'] },
    skipped: [{ path: 'a.enc', reason: expect.stringContaining('stored form') }],
  });
  expect(repository.read('a.enc')).toBe('new\n');
  await sh('cd filtered; git commit -qam plain');
  expect(await commits('filtered')).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('filter `rot`'),
  });
});

test('commits come back with their authors and messages, once, and what git am cannot take is named', async () => {
  const repository = new Repository({ a: 'one\r\n' }, share, 'work');
  const LOG = "git log --format='%an <%ae> %ad%n%B%T'";
  await take('work');
  await sh(`cd work; printf 'two\\r\\n' >>a; git commit -qam 'Süß: a long subject ${'word '.repeat(20)}' -m 'From the start'
    git mv a b; git commit -qm Move --author '"Lée, Bo" <bo@example.com>'`);
  expect((await agent.must('apply_changes', { path: 'work', dry_run: true })).preview).toContain(
    '`pymcp diff --commits s:work | git am`',
  );
  repository.sh('git am', (await commits('work')).bytes);
  expect([repository.sh(LOG), repository.git('status', '-s')]).toEqual([await sh(`cd work; ${LOG}`), '']);

  await sh(
    "cd work; git commit -qm Nothing --allow-empty; git checkout -qb side; touch s; git add s; git commit -qm s; git checkout -q main; touch c; git add c; git commit -qm '[ui] c'",
  );
  const { stdout, stderr } = await commits('work');
  expect(stdout.match(/^Subject: .*/gm)).toEqual(['Subject: [ui] c']);
  expect(stderr).toMatch(/change nothing.*Nothing.*am --keep.*has 2 of.*1 commit\(s\) on the session's other/s);
  await sh('cd work; git merge -q --no-edit side');
  expect(await commits('work')).toMatchObject({ code: 1, stderr: expect.stringContaining('is a merge') });
});

const stepsIn = ({ text }: { text: string }) => /`(git add -A .*?)`/.exec(text)?.[1] ?? 'false';

test.each(['', '/api'])(
  "after `git am`, importing '%s' again puts the copy on the host's last commit",
  async (part) => {
    const name = `rounds${part.length}`;
    const repository = new Repository({ 'api/a': '1\n', 'api/b': '1\n', 'api/c': '1\n' }, share, name);
    const [again, inside] = [
      () => take(name + part, { path: name }),
      (script: string) => sh(`cd ${name}${part ? '' : '/api'}; ${script}`),
    ];
    await again();
    await inside('echo 2 | tee -a a >>b; git commit -qam one; echo mine >>b');
    repository.sh(
      'git am; cd api; echo 3 >>a; git mv c d; git commit -qam theirs; git gc -q',
      (await commits(name)).bytes,
    );
    expect((await again()).conflicts).toBeUndefined();
    expect(await inside('git status -s; cat a; git commit -qam two')).toBe(' M b\n1\n2\n3\n');
    repository.sh('git am', (await commits(name)).bytes);
    expect(repository.sh('git status -s; git log --format=%s; cat api/b')).toBe(
      'two\ntheirs\none\nA change\n1\n2\nmine\n',
    );
  },
);

test("importing again keeps the session's commits and staged changes, and gives steps that put them on the host's", async () => {
  const repository = new Repository({ a: '1\n', b: '1\n', c: '1\n' }, share, 'apart');
  await take('apart');
  await sh('cd apart; echo staged >a; git add a; echo later >a');
  repository.sh('echo 2 >b; git commit -qam first');
  await take('apart');
  expect(await sh('cd apart; git show :a; git commit -qm mine a')).toBe('staged\n');
  repository.sh('git checkout -qb other; git mv c d; git commit -qm second');
  expect(
    await sh(`cd apart; (${stepsIn(await take('apart'))}) >/dev/null 2>&1; git status -s; git log --format=%s`),
  ).toBe('mine\nsecond\nfirst\nA change\n');
  repository.sh('git am', (await commits('apart')).bytes);
  expect(repository.sh('cat a b d')).toBe('later\n2\n1\n');
});

test('a credential that was only staged or stashed stays behind, and a name that is not UTF-8 is not missed', async () => {
  const repository = new Repository({ 'in/.env': 'A=\n', 'in/a': '' }, share, 'staged');
  repository.sh(`touch $'in/caf\\xe9'; git add .; git commit -qm odd; echo A=real-1 >in/.env; git stash -q
    echo A=real-2 >in/.env; echo real-3 >in/id_rsa; git add .`);
  expect((await take('staged')).text).toContain('The stashes stay behind, as they have in/.env');
  await take('staged/in', { path: 'inner' });
  for (const path of ['staged', 'inner'])
    expect(
      await sh(`cd ${path}; git status -s; git cat-file --batch-all-objects --batch | grep -a real- || git gc -q`),
    ).toBe('');
});

test('a sparse checkout that the session has narrowed deletes nothing on the host', async () => {
  new Repository({ 'x/a': '1', 'y/a': '2', gone: '3' }, share, 'narrowed');
  await take('narrowed');
  await sh('cd narrowed; git sparse-checkout set y; rm gone');
  expect((await apply('narrowed')).changes.deleted).toEqual(['gone']);
});

test("importing a subfolder again keeps the session's commits whole", async () => {
  const repository = new Repository({ 'api/a': '1\n', 'api/b': '1\n', beside: '1\n' }, share, 'mono');
  await take('mono/api');
  expect((await take('mono/api')).changes.counts).toEqual({ created: 0, modified: 0, deleted: 0 });
  await sh('cd api; echo 2 >a; git commit -qam mine');
  repository.sh('echo 3 >api/b; git commit -qam theirs');
  await take('mono/api');
  expect(await sh('cd api; git fsck --no-dangling 2>&1; cat b')).toBe('3\n');
  repository.sh('git am', (await commits('api')).bytes);
  expect(repository.sh('cat api/a api/b; git log -1 --format=%s')).toBe('2\n3\nmine\n');
});

test('a folder that is no repository, and a host with no git, are said to be so', async () => {
  new Repository({ '.gitignore': '*.log\n', a: '' }, share, 'plain').sh('touch x.log; cp -a . ../whole; rm -r .git');
  expect(await take('plain')).toMatchObject({
    skipped: [{ path: 'x.log' }],
    text: expect.stringContaining('no part of a git repository'),
  });
  const own = await new Installation({ MCP_ALLOW_SYSTEM_ACCESS: 'true', PATH: folderWith() }).serve({ args });
  expect((await take('whole', {}, own)).text).toContain('The host has no git, so ignore files were not applied');
  expect(await sh('cd whole; ls; git log --format=%s; touch y.log', own)).toBe('a\nx.log\nA change\n');
  expect([(await apply('whole', own)).text, existsSync(join(share, 'whole/y.log'))]).toEqual([
    expect.stringContaining('no git'),
    true,
  ]);
});
