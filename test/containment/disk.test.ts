// @module-tag slow
// @module-tag kubernetes
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { serve } from '../support/installation.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve({}, { preset: 'trusted', limits: { memory_mb: 256, disk_mb: 64 } });
});

test('one file cannot pass the limit', { tags: ['smoke', 'promise-3'] }, async () => {
  const own = agent.in('one-file');
  const result = await own.python("with open('big', 'wb') as file:\n  while True: file.write(bytes(1 << 20))");
  expect(result.text).toMatch(/File too large|disk limit/);
  expect((await own.must('read_file', { path: 'big', encoding: 'base64' })).size).toBeLessThanOrEqual(64 << 20);
});

test.each([
  ['large', "open(f'out/{n}', 'wb').write(bytes(8 << 20))"],
  ['small', "open(f'out/{n}', 'wb').write(bytes(20_000))"],
])('many %s files are stopped, and the session can delete its way out', async (name, write) => {
  const own = agent.in(name);
  const result = await own.python(`import os; os.mkdir('out')\nfor n in range(10**6): ${write}`);
  expect(result.error, result.text).toMatchObject({ code: 'disk_limit', message: expect.stringContaining('64 MB') });
  expect((await own.must('inspect_session')).usage.disk_mb).toBeLessThan(64 + 256);
  expect((await own.call('write_file', { path: 'more', content: 'x' })).error.code).toBe('disk_limit');
  if (name === 'large') await own.must('delete_file', { path: 'out', recursive: true, confirm: true });
  else await own.value("import shutil; shutil.rmtree('out')");
  expect((await own.write('more', 'x')).size).toBe(1);
});

test("nothing is written below the floor of the host's free space", async () => {
  const floored = await serve({}, { preset: 'trusted', limits: { host_floor_mb: 1 << 22 } });
  expect((await floored.call('write_file', { path: 'a', content: 'x' })).error.message).toContain('floor');
  const result = await floored.python("for n in range(500): open(f'f{n}', 'wb').write(bytes(4 << 20))");
  expect(result.error.code).toBe('disk_limit');
});

test.each([
  ['whole', '20 << 20'],
  ['by one page', '4096'],
])('deleted files that are only mapped, %s, count', async (name, length) => {
  const own = agent.in(name.replaceAll(' ', '-'));
  const code = `
import ctypes, os, time
libc = ctypes.CDLL(None); libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
for n in range(14):
    fd = os.open('f', os.O_RDWR | os.O_CREAT); os.unlink('f'); os.write(fd, b'x' * (20 << 20))
    libc.mmap(None, ${length}, 1, 1, fd, 0); os.close(fd); print(n); time.sleep(0.3)`;
  const result = await own.python(code);
  expect(result.error, result.text).toMatchObject({
    code: 'disk_limit',
    message: expect.stringContaining('still open or mapped'),
  });
  expect(result.stdout).not.toContain('10');
  expect((await own.must('inspect_session')).usage.disk_mb).toBeLessThan(5);
});

test('pictures do not fill the disk, and the latest can be read', async () => {
  const own = agent.in('pictures');
  const code = "import os, PIL.Image; PIL.Image.frombytes('L', (1500, 1500), os.urandom(1500 * 1500))";
  for (let time = 0; time < 8; time++) await own.value(code);
  const { images } = await own.must('execute_python', { code });
  expect((await own.must('inspect_session')).usage.disk_mb).toBeLessThan(10);
  expect((await own.must('read_file', { path: images[0] })).pictures).toHaveLength(1);
});

test('the error names what no listing shows', async () => {
  const own = agent.in('unlisted');
  const { error } = await own.python(
    "import os; os.mkdir('.pymcp')\nfor n in range(999): open(f'.pymcp/{n}', 'wb').write(bytes(8 << 20))",
  );
  expect(error.message).toMatch(/MB of that is in `.pymcp`, which listings leave out and delete_file takes/);
  await own.must('delete_file', { path: '.pymcp', recursive: true, confirm: true });
  expect((await own.write('more', 'x')).size).toBe(1);
});

test("a small deleted library that is still loaded is not charged with others' writes, or with the history's", async () => {
  const own = agent.in('library');
  const load =
    "import ctypes, os, shutil, time, _sqlite3; shutil.copy(_sqlite3.__file__, 'm.so'); kept = ctypes.CDLL('./m.so'); os.remove('m.so')";
  await own.value(load);
  const before = (await own.must('inspect_session')).usage.disk_mb;
  for (const name of ['first', 'second']) await agent.in(name).value("open('f', 'wb').write(bytes(50 << 20))");
  await own.value("open('f', 'wb').write(os.urandom(20 << 20))");
  expect((await own.must('inspect_session')).usage.disk_mb - before).toBeCloseTo(20, 0);
  await own.value("os.remove('f')");
  expect((await own.must('inspect_session')).usage.disk_mb).toBeCloseTo(before, 0);
});
