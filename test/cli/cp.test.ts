// @module-tag slow
import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmdirSync,
  statSync,
  symlinkSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';

const installation = new Installation({ PYMCP_DISK_MB: '64' });
const pymcp = (...args: string[]) => installation.pymcp(args);

test('a folder goes in and comes out the same', async () => {
  const [big, long] = [randomBytes(5 << 20), `${'語'.repeat(60)}/${'n'.repeat(150)}`];
  const source = join(folderWith({ 'data/big': big, [`data/${long}`]: 'long', 'data/run.sh': '' }), 'data');
  mkdirSync(join(source, 'empty'));
  symlinkSync('big', join(source, 'link'));
  chmodSync(join(source, 'run.sh'), 0o755);
  expect(await pymcp('cp', source, 's:')).toMatchObject({ code: 0, stderr: expect.stringContaining('3 file(s)') });
  const target = folderWith();
  expect((await pymcp('cp', 's:data', target)).code).toBe(0);
  const out = (name: string) => join(target, 'data', name);
  expect(readFileSync(out('big')).equals(big)).toBe(true);
  expect([
    readFileSync(out(long), 'utf8'),
    readlinkSync(out('link')),
    readdirSync(out('empty')),
    statSync(out('run.sh')).mode & 0o777,
  ]).toEqual(['long', 'big', [], 0o755]);
});

test('it reaches a session that a server holds, undo covers it, and `sessions` stops and deletes', async () => {
  const agent = (await installation.serve()).in('held');
  await agent.value('kept = 1');
  const folder = folderWith({ 'in.txt': 'new' });
  await agent.write('renamed.txt', 'old');
  await pymcp('cp', join(folder, 'in.txt'), 'held:renamed.txt');
  expect(await agent.value("[kept, open('renamed.txt').read()]")).toEqual([1, 'new']);
  await agent.must('undo', { confirm: true });
  await pymcp('cp', 'held:renamed.txt', join(folder, 'out.txt'));
  expect(readFileSync(join(folder, 'out.txt'), 'utf8')).toBe('old');

  expect((await pymcp('sessions')).stdout).toMatch(/held +local +held/);
  await pymcp('sessions', 'stop', 'held');
  expect(await agent.value("['kept' in globals(), open('renamed.txt').read()]")).toEqual([true, 'old']);
  await pymcp('sessions', 'delete', 'held');
  expect((await pymcp('sessions', '--json')).stdout).not.toContain('held');
});

test.each([
  [['s:absent', '.'], 'does not exist'],
  [['nobody:x', '.'], 'no session'],
  [['absent', 's:'], 'cannot be read'],
  [['a', 'b'], 'SESSION:PATH'],
  [['s:/etc/passwd', '.'], 'outside the workspace'],
])('cp %j is refused by name', async (args, cause) => {
  expect(await pymcp('cp', ...args)).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
});

test('names that are not UTF-8 stay apart on the way out, and are refused on the way in', async () => {
  await pymcp('exec', 'for name in (b"caf\\xe8", b"caf\\xe9"): open(name, "w")', '--session', 'names');
  const folder = folderWith();
  await pymcp('cp', 'names:.', folder);
  expect(readdirSync(folder)).toEqual(['caf%E8', 'caf%E9']);
  mkdirSync(Buffer.from(`${folder}/caf\xe9`, 'latin1'));
  expect(await pymcp('cp', folder, 'names:')).toMatchObject({ code: 1, stderr: expect.stringContaining('not UTF-8') });
  rmdirSync(Buffer.from(`${folder}/caf\xe9`, 'latin1'));
});

test("an upload is not among a running job's changes", async () => {
  const agent = (await installation.serve()).in('busy');
  const { job_id } = await agent.python(
    "import os, time\nwhile not os.path.exists('up'): time.sleep(0.02)\nopen('own', 'w');",
    { background: true },
  );
  await pymcp('cp', folderWith({ 'a/b': '' }), 'busy:up');
  expect((await agent.must('get_job', { job_id, wait_secs: 60 })).changes.created).toEqual(['own']);
});

test('a file larger than the disk limit is refused, and leaves no part', async () => {
  const file = join(folderWith({ huge: Buffer.alloc(80 << 20) }), 'huge');
  expect(await pymcp('cp', file, 'full:')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('64 MB disk limit'),
  });
  expect((await pymcp('exec', 'import os; print(os.listdir())', '--session', 'full')).stdout).toBe('[]\n');
});
