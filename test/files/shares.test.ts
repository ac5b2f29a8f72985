import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { chmod } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { project } from '../support/distributions.ts';
import { Installation } from '../support/installation.ts';

const projectFiles = Object.entries(project('shared')).map(([path, text]) => [`my data/lib/${path}`, text]);
const root = folderWith({
  'my data/a.csv': 'a',
  'my data/private.csv': 'p',
  canary: 'canary',
  ...Object.fromEntries(projectFiles),
});
const [share, outbox] = [join(root, 'my data'), join(root, 'outbox')];
let agent: Agent;
beforeAll(async () => {
  symlinkSync(join(root, 'canary'), join(share, 'link'));
  await chmod(join(share, 'private.csv'), 0o600);
  agent = await new Installation().serve({ args: ['--share', share, '--outbox', outbox] });
});

test('a share is live and read-only, and a path error names it', async () => {
  expect(await agent.read('/mnt/my data/a.csv')).toBe('a');
  writeFileSync(join(share, 'a.csv'), 'changed');
  writeFileSync(join(share, 'new.csv'), 'new');
  expect(await agent.value("[open(f'/mnt/my data/{n}.csv').read() for n in ('a', 'new')]")).toEqual(['changed', 'new']);
  expect((await agent.python("open('/mnt/my data/a.csv', 'w')")).text).toMatch(/Read-only|Permission denied/);
  expect((await agent.call('write_file', { path: '/mnt/my data/b', content: '' })).error.code).toBe('read_only');
  expect((await agent.call('delete_file', { path: '/mnt/my data/a.csv', confirm: true })).error.code).toBe('read_only');
  expect((await agent.call('read_file', { path: '~/a.csv' })).error.message).toContain('/mnt/my data');
});

test("a link in a share does not lead to the host's other files", async () => {
  expect((await agent.python("open('/mnt/my data/link').read()")).exception.type).toBe('FileNotFoundError');
});

test('a file that only its owner may read is refused with the hint', async () => {
  const { error } = await agent.call('read_file', { path: '/mnt/my data/private.csv' });
  expect(error).toMatchObject({ code: 'permission_denied', next_step: expect.stringContaining('pymcp cp') });
});

test('a project in a share installs, editable too, with a private file and a pipe in it', async () => {
  writeFileSync(join(share, 'lib/.env'), 'KEY=1', { mode: 0o600 });
  execFileSync('mkfifo', [join(share, 'lib/pipe')]);
  await agent.must('install_packages', { packages: ['/mnt/my data/lib'], editable: true, confirm: true });
  writeFileSync(join(share, 'lib/src/shared.py'), "VERSION = 'edited'");
  expect(await agent.value('import shared; shared.VERSION')).toBe('edited');
});

test('export_file puts a result in the outbox, and replaces one only with confirm', async () => {
  await agent.write('out/r.txt', 'one');
  expect((await agent.must('export_file', { path: 'out/r.txt' })).location).toBe(join(outbox, 'r.txt'));
  await agent.write('out/r.txt', 'two');
  expect((await agent.call('export_file', { path: 'out/r.txt' })).status).toBe('needs_confirmation');
  expect(readFileSync(join(outbox, 'r.txt'), 'utf8')).toBe('one');
  await agent.must('export_file', { path: 'out/r.txt', confirm: true });
  expect(readFileSync(join(outbox, 'r.txt'), 'utf8')).toBe('two');
});

test('nothing that is exported can write outside the outbox', async () => {
  await agent.value(
    `import os; os.symlink(${JSON.stringify(root)}, 'out/abs'); os.symlink('../..', 'out/up'); os.symlink('r.txt', 'out/ok')`,
  );
  expect((await agent.must('export_file', { path: 'out' })).text).toMatch(/left out.*abs, up/);
  expect(readdirSync(join(outbox, 'out'))).toEqual(['ok', 'r.txt']);
  symlinkSync(root, join(outbox, 'trap'));
  await agent.write('trap/canary', 'spoilt');
  expect((await agent.call('export_file', { path: 'trap', confirm: true })).error.code).toBe('already_exists');
  expect(readFileSync(join(root, 'canary'), 'utf8')).toBe('canary');
});
