import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { NO_POOL, serve } from '../support/installation.ts';

// A request wakes the supervisor, so these tests have to wait without one.
const UNTIL_ASLEEP_MS = 5000;
let all: Agent;
beforeAll(async () => {
  all = await serve({ ...NO_POOL, MCP_ALLOW_SYSTEM_ACCESS: 'true' }, { preset: 'trusted', limits: { disk_mb: 64 } });
});

const stateOf = async (agent: Agent, pid: number) =>
  (await agent.must('execute_shell', { command: `cut -d' ' -f3 /proc/${pid}/stat` })).stdout.trim();

test.concurrent('an idle interpreter is stopped, and every kind of call wakes it', async ({ expect }) => {
  const agent = all.in('idle');
  const pid = await agent.value('import os; kept = 41; os.getpid()');
  const stopped = () => expect.poll(() => stateOf(agent, pid), { interval: 2500 }).toBe('T');
  await stopped();
  expect(await agent.value('kept + 1')).toBe(42);
  await stopped();
  expect(await agent.value('kept + 2', { dry_run: true })).toBe(43);
  await stopped();
  expect((await agent.must('inspect_session', { include: ['variables'] })).text).toContain('kept');
  expect(await agent.value('os.getpid()')).toBe(pid);
});

test.concurrent.each([
  ['thread', 'threading.Timer(3, note).start()'],
  ['alarm', 'signal.signal(signal.SIGALRM, note); signal.alarm(3)'],
  ['native', 'libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, later, None)'],
])('work between calls goes on: %s', async (name, start) => {
  const agent = all.in(name);
  await agent.value(`
import ctypes, signal, threading, time
libc, times = ctypes.CDLL(None), []
note = lambda *_: times.append(time.time())
later = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: (time.sleep(3), note()) and None)
${start}`);
  await sleep(UNTIL_ASLEEP_MS);
  expect(await agent.value('time.time() - times[0]')).toBeGreaterThan(1);
});

test.concurrent('the disk limit holds for an interpreter that wakes itself', { tags: ['promise-3'] }, async () => {
  const agent = all.in('waking');
  await agent.value(`
import ctypes, signal, struct, time
def fill(*_):
    for n in range(100): open(f'f{n}', 'wb').write(bytes(8 << 20)); time.sleep(0.05)
signal.signal(signal.SIGCONT, fill)
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
libc.timer_create(1, struct.pack('Qii48x', 0, signal.SIGCONT, 0), ctypes.byref(timer))
libc.timer_settime(timer, 0, struct.pack('4q', 0, 0, ${UNTIL_ASLEEP_MS / 1000}, 0), None)`);
  await sleep(UNTIL_ASLEEP_MS + 7000);
  const { usage } = await agent.must('inspect_session');
  expect(usage.disk_mb).toBeGreaterThan(64);
  expect(usage.disk_mb).toBeLessThan(64 + 256);
});
