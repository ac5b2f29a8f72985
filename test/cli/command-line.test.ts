// @module-tag slow
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { folderWith } from '../support/cleanup.ts';
import { wheel } from '../support/distributions.ts';
import { containersOf, volumesOf } from '../support/engine.ts';
import { TestIndex } from '../support/index-server.ts';
import { finished } from '../support/finished.ts';
import { Installation } from '../support/installation.ts';

const installation = new Installation();
const pymcp = installation.pymcp.bind(installation);

describe('exec behaves like python', () => {
  test('in its output, arguments and exit code, and leaves nothing behind', async () => {
    const own = new Installation();
    const result = await own.pymcp([
      'exec',
      'import os, sys; open("f", "w"); os.remove("f"); print(sys.argv); print("e", file=sys.stderr); 5; sys.exit(3)',
      '--',
      '-x',
      'a b',
    ]);
    expect(result).toMatchObject({ code: 3, stdout: "['-c', '-x', 'a b']\n", stderr: 'e\n' });
    expect([await containersOf(own.id), await volumesOf(own.id)]).toEqual([[], []]);
  });

  test('in passing bytes through, uncut', async () => {
    const input = randomBytes(8 << 20);
    const result = await pymcp(
      ['exec', 'import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)'],
      { input },
    );
    expect(result.bytes.equals(input)).toBe(true);
  });

  test('in its traceback', async () => {
    const result = await pymcp(['exec', '1/0']);
    expect(result).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(/^Traceback[^]*ZeroDivisionError: division by zero\n$/),
    });
  });

  test.each([
    ['import time; print("up"); time.sleep(99)', 130, 'up\n'],
    ['import time\ntry: print("up"); time.sleep(99)\nexcept KeyboardInterrupt: print("caught")', 0, 'up\ncaught\n'],
  ])('in streaming, and on Ctrl-C (%#)', async (code, exit, stdout) => {
    const child = installation.spawn(['exec', code]);
    await once(child.stdout, 'readable');
    child.kill('SIGINT');
    expect(await finished(child)).toMatchObject({ code: exit, stdout });
  });

  test('when its reader goes away', async () => {
    const child = installation.spawn(['exec', 'while True: print("y" * 99)']);
    await once(child.stdout, 'readable');
    child.stdout.destroy();
    expect(await once(child, 'exit')).toEqual([141, null]);
    expect(await containersOf(installation.id)).toEqual([]);
  });
});

test('a timeout exits with 124, and a fault of pymcp with 125', async () => {
  expect(await pymcp(['exec', 'while True: pass', '--timeout', '1'])).toMatchObject({
    code: 124,
    stderr: expect.stringContaining('timeout of 1 s'),
  });
  expect(await pymcp(['run', 'absent.py'])).toMatchObject({ code: 125, stderr: expect.stringContaining('absent.py') });
  expect(await pymcp(['exec', '1', '--nonsense'])).toMatchObject({
    code: 125,
    stderr: expect.stringContaining('--nonsense'),
  });
  expect(await pymcp(['exec', '1'], { env: { PYMCP_MEMORY_MB: 'lots' } })).toMatchObject({
    code: 125,
    stderr: expect.stringContaining('PYMCP_MEMORY_MB'),
  });
});

test('--session keeps files, --dry-run changes none, and --json prints the execution', async () => {
  await pymcp(['exec', 'open("f", "w").write("a\\n")', '--session', 's']);
  const dry = await pymcp(['exec', 'open("f", "a").write("b\\n")', '--session', 's', '--dry-run']);
  expect(dry).toMatchObject({ code: 0, stderr: expect.stringMatching(/modified f\n[^]*\+b/) });
  const { stdout } = await pymcp(['exec', 'print(1); open("f").read()', '--session', 's', '--json']);
  expect(JSON.parse(stdout)).toMatchObject({
    status: 'ok',
    session: 's',
    stdout: '1\n',
    result_json: 'a\n',
    changes: { created: [] },
  });
});

test('run takes a script with its siblings, --pythonpath and --requirements', async () => {
  const index = await TestIndex.start([wheel('lib', '1.0')]);
  const local = wheel('local', '2.0');
  const folder = folderWith({
    'app/main.py': 'import lib, local, one, two, sibling\nprint(lib.VERSION, local.VERSION, one.N, two.N, sibling.N)',
    'app/sibling.py': 'from pkg.inner import N',
    'app/pkg/inner.py': 'N = 3',
    'a/one.py': 'N = 1',
    'b/two.py': 'N = 2',
    [local.filename]: local.content,
    'requirements.txt': Buffer.from(`\ufefflib\r\n./${local.filename}\r\n`, 'utf16le'),
  });
  const args = [
    'run',
    'app/main.py',
    '--pythonpath',
    'a',
    '--pythonpath',
    'b',
    '--requirements',
    'requirements.txt',
  ].map((each, at) => (at % 2 ? join(folder, each) : each));
  expect(await pymcp(args, { env: { PYMCP_INDEX_URL: index.url } })).toMatchObject({
    code: 0,
    stdout: '1.0 2.0 1 2 3\n',
    stderr: '',
  });
});

test.each([
  ['a BOM and CRLF', Buffer.from('\ufeffif 1:\r\n  print("é")\r\n')],
  ['UTF-16', Buffer.from('\ufeffprint("é")\r\n', 'utf16le')],
  ['a coding line', Buffer.from('# -*- coding: latin-1 -*-\nprint("é")', 'latin1')],
])('a script with %s runs, from a file and from stdin', async (_, input) => {
  const results = [pymcp(['run', join(folderWith({ 'S.PY': input }), 'S.PY')]), pymcp(['run', '-'], { input })];
  for (const result of await Promise.all(results)) expect(result).toMatchObject({ code: 0, stdout: 'é\n' });
});

test('doctor checks each link, and warmup runs a trivial program', async () => {
  const doctor = await pymcp(['doctor']);
  expect(doctor).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/ok +engine[^]*seccomp binds[^]*ok +configuration/),
  });
  const broken = await pymcp(['doctor'], { env: { PYMCP_IMAGE: 'pymcp-python:absent' } });
  expect(broken).toMatchObject({ code: 1, stdout: expect.stringMatching(/FAIL image.*\n +Run `pymcp setup`/) });
  for (const args of [['warmup'], ['run', '--mode', 'warmup']])
    expect(await pymcp(args)).toMatchObject({ code: 0, stderr: expect.stringContaining('runs code') });
});
