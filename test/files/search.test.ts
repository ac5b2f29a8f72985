// @module-tag kubernetes
import { beforeAll, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { serve } from '../support/installation.ts';

let agent: Agent;
let made: Fields;
beforeAll(async () => {
  agent = await serve();
  made = await agent.python(`
import os, pathlib
for name, content in {
    '.gitignore': b'*.log\\n', 'a.log': b'needle', '.git/x': b'needle', '.git/y': b'', 'env/pyvenv.cfg': b'', 'env/lib/z': b'',
    'src/a.py': b'one\\nneedle(1)\\nthree\\nneedle(2)\\n', 'src/__pycache__/a': b'needle', 'dos.txt': b'caf\\xe9 needle\\r\\n',
    'wide.txt': 'a NEEDLE\\r\\n'.encode('utf-16'), '-odd:\\nname': b'needle', 'blob': b'\\0needle',
}.items():
    os.makedirs(os.path.dirname(name) or '.', exist_ok=True)
    pathlib.Path(name).write_bytes(content)
os.symlink('/etc', 'etc')`);
});

const search = async (args: Fields): Promise<string[]> =>
  (await agent.must('search_files', args)).matches.map((each: Fields) => Object.values(each).join(' '));

test('text is found as people save it, and not in what git ignores, caches or binary files', async () => {
  expect(await search({ pattern: 'needle', ignore_case: true })).toEqual([
    '-odd:\nname 1 needle',
    'dos.txt 1 caf\ufffd needle',
    'src/a.py 2 needle(1)',
    'src/a.py 4 needle(2)',
    'wide.txt 1 a NEEDLE',
  ]);
  expect(await search({ pattern: 'needle$', glob: '*.{txt,log}' })).toEqual(['dos.txt 1 caf\ufffd needle']);
  expect(await search({ pattern: 'needle(2', literal: true, context: 1, path: 'src/a.py' })).toEqual([
    'src/a.py 3 three true',
    'src/a.py 4 needle(2)',
  ]);
  expect(await search({ glob: 'src/*.py' })).toEqual(['src/a.py']);
});

test.each([{ pattern: 'e' }, {}])('pages of %o add up to the whole', async (args) => {
  const pages: Fields[] = [];
  for (let cursor; pages.length === 0 || cursor; cursor = pages.at(-1)?.next_cursor)
    pages.push(await agent.must('search_files', { ...args, limit: 2, cursor }));
  expect(pages.length).toBeGreaterThan(2);
  expect(pages.flatMap(({ matches }) => matches)).toEqual((await agent.must('search_files', args)).matches);
});

test.each([
  [{ pattern: 'needle(' }, 'invalid_argument'],
  [{ glob: '[' }, 'invalid_argument'],
  [{ pattern: 'root', path: 'etc' }, 'path_outside_workspace'],
  [{ path: 'none' }, 'not_found'],
  [{ cursor: 'x' }, 'invalid_argument'],
])('%o is refused', async (args, code) => {
  expect((await agent.call('search_files', args)).error.code).toBe(code);
});

test('changes and listings fold .git, caches and environments, with true counts, and undo covers them', async () => {
  expect(made.changes.created).toEqual(expect.arrayContaining(['.git/', 'env/', 'src/__pycache__/']));
  expect([made.changes.created.length, made.changes.counts.created]).toEqual([11, 13]);
  const { entries } = await agent.must('list_directory', { recursive: true });
  expect(entries.filter(({ path }: Fields) => /^(env|\.git$|\.git\/)/.test(path))).toMatchObject([
    { path: '.git', count: 2 },
    { path: 'env', count: 3 },
  ]);
  expect((await agent.must('list_directory', { path: 'env', recursive: true })).entries).toHaveLength(3);
  expect((await agent.must('undo', { confirm: true })).changes.deleted).toEqual(made.changes.created);
  expect((await agent.must('list_directory')).entries).toEqual([]);
});
