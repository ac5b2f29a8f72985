// @module-tag kubernetes
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { NO_POOL, serve } from '../support/installation.ts';
import { processesIn } from '../support/probes.ts';

const limits = { memory_mb: 256, processes: 32, open_files: 512, tmp_mb: 16, shm_mb: 8 };
let agent: Agent;
beforeAll(async () => {
  agent = await serve({}, { preset: 'trusted', limits });
});

describe('memory', () => {
  test.each([
    ['at once', "big = b'x' * (600 << 20)"],
    ['in steps', "parts = [b'x' * (4 << 20) for _ in range(150)]"],
  ])('taken %s is reported as out of memory, and files are intact', async (_, code) => {
    await agent.write('kept.txt', 'kept');
    const result = await agent.python(code);
    expect(result.status, result.text).toBe('out_of_memory');
    expect(result.text).toContain('256 MB');
    expect(await agent.value('1+1')).toBe(2);
    expect(await agent.read('kept.txt')).toBe('kept');
  });

  test('gets a notice at 80%', async () => {
    const code = `
def used():
    total, free = (int(line.split()[1]) for line in open('/proc/meminfo').readlines()[:2])
    return 1 - free / total
parts = []
while used() < 0.81: parts.append(b'x' * (1 << 20))`;
    expect((await agent.python(code)).text).toContain('80%');
    await agent.value('del parts');
  });
});

test('CPU time is limited', async () => {
  // At a quarter of a core, a busy loop stands still for 75 ms of every 100. A busy machine's own pauses are far shorter.
  const code = `
import time
def share_of_long_pauses():
    paused, last, end = 0, time.monotonic(), time.monotonic() + 2
    while last < end:
        now = time.monotonic()
        paused, last = paused + (now - last > 0.04) * (now - last), now
    return paused / 2
share_of_long_pauses()`;
  const [slowed, free] = [await serve(NO_POOL, { limits: { cpus: 0.25 } }), await serve(NO_POOL)];
  // A machine may for a while be too busy to give it even the quarter.
  await expect.poll(() => slowed.value(code), { timeout: 120_000 }).toBeGreaterThan(0.35);
  await expect.poll(() => free.value(code), { timeout: 120_000 }).toBeLessThan(0.35);
});

test('more children than the limit give an OSError, and leave no zombie', async () => {
  const code = `
import subprocess
children = []
try:
    while len(children) < 100: children.append(subprocess.Popen(['sleep', '99']))
finally:
    for child in children: child.kill(); child.wait()`;
  expect((await agent.python(code)).exception.type).toBe('BlockingIOError');
  expect(await agent.value('len(children)')).toBeLessThanOrEqual(32);
  await agent.value("subprocess.run('true & true &', shell=True).returncode");
  await expect.poll(() => processesIn(agent)).not.toContain('zombie');
});

test('open files are limited, and the limit cannot be raised', async () => {
  const more = await agent.python("files = [open('/dev/null') for _ in range(600)]", { mode: 'subprocess' });
  expect(more.text).toContain('Too many open files');
  const raise = 'import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (9999, 9999))';
  expect((await agent.python(raise)).exception.type).toBe('ValueError');
});

test.each(['/tmp', '/dev/shm'])('%s has a size', async (folder) => {
  const code = `import os\ntry: open('${folder}/big', 'wb').write(bytes(20 << 20))\nfinally: os.remove('${folder}/big')`;
  expect((await agent.python(code)).exception.message).toContain('No space left');
});
