// @module-tag slow
import { spawn } from 'node:child_process';
import { readdirSync, readFileSync, watch } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { atEnd, folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';

test('a server that is killed among its renames has them taken back by the next', async () => {
  const names = Array.from({ length: 3000 }, (_, index) => `f${index}`);
  const share = join(folderWith(Object.fromEntries(names.map((name) => [`p/${name}`, 'old']))), 'p');
  const contents = () => new Set(names.map((name) => readFileSync(join(share, name), 'utf8')));
  const installation = new Installation({ PYMCP_WAIT_SECS: '300' });
  const args = ['--writable', share, '--session', 's'];
  const { agent, pid, ended } = await installation.start({ args, era: 'older' });
  await agent.must('import_files', { source: '/mnt/p' });
  await agent.value("import pathlib\nfor path in pathlib.Path('p').iterdir(): path.write_text('new')");
  const watcher = watch(share, (_, name) => name?.startsWith('f') && (watcher.close(), process.kill(pid, 'SIGKILL')));
  agent.call('apply_changes', { path: 'p', confirm: true }).catch(() => {});
  await ended;
  expect(contents()).toEqual(new Set(['new', 'old']));
  const next = await installation.serve({ args });
  await next.must('list_sessions');
  expect([contents(), readdirSync(share).length]).toEqual([new Set(['old']), names.length]);
  await next.must('apply_changes', { path: 'p', confirm: true });
  expect(contents()).toEqual(new Set(['new']));
});

test('a link that is swapped in during an import leads nowhere', async () => {
  const files = Array.from({ length: 40 }, (_, index) => [
    [`p/d/${index}`, 'inside'],
    [`outside/${index}`, 'canary'],
  ]);
  const cwd = folderWith(Object.fromEntries(files.flat()));
  const swapping =
    "for (;;) { fs.renameSync('p/d', 'aside'); fs.symlinkSync('../outside', 'p/d'); fs.rmSync('p/d'); fs.renameSync('aside', 'p/d'); Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, Math.random() * 2) }";
  const agent = await new Installation().serve({ args: ['--share', join(cwd, 'p')] });
  const swapper = spawn(process.execPath, ['-e', swapping], { cwd });
  atEnd(() => swapper.kill());
  for (let round = 0; round < 150; round++) await agent.call('import_files', { source: '/mnt/p', path: `${round}` });
  swapper.kill();
  expect(await agent.value("import glob; sorted({open(path).read() for path in glob.glob('*/d/*')})")).toEqual([
    'inside',
  ]);
});
