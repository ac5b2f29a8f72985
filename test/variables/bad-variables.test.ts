// @module-tag slow
// @module-tag kubernetes
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { serve } from '../support/installation.ts';
import { crash, saved, told } from '../support/variables.ts';

let all: Agent;
beforeAll(async () => {
  all = await serve({ PYMCP_POLICY: 'trusted' });
});

test('a variable that crashed a save is saved once it is repaired, and saving imports no new file of the user', async () => {
  const agent = all.in('repaired');
  await agent.write('unseen.py', 'n = 1');
  await agent.value(`
import os, sys
sys.path.insert(0, '.')
class Exits:
    def __reduce__(self): os._exit(1)
class Imports:
    def __reduce__(self): import unseen; return int, ()
results, imports = {'good': 1, 'bad': Exits()}, Imports()`);
  await saved(agent);
  await agent.value("del results['bad']");
  await saved(agent);
  await crash(agent);
  const result = await agent.python('results');
  expect([result.result_json, told(result)]).toEqual([
    { good: 1 },
    expect.stringContaining("No module named 'unseen'"),
  ]);
});

test('one bad variable costs no other, and each is named with its cause', async () => {
  const agent = all.in('bad');
  await agent.write('gone.py', 'class Old: pass');
  await agent.value(`
import os, socket, time, ctypes, gone
class Odd:
    def __init__(self, on_saving=None, on_loading=None): self.how, self.inner = (on_saving, on_loading), [1]
    def __reduce__(self):
        if self.how[0]: self.how[0]()
        return (*self.how[1], self.__dict__) if self.how[1] else (list, ())
first = 1
con, file, old = socket.socket(), open('gone.py'), gone.Old()
hangs, crashes = Odd(lambda: time.sleep(99)), Odd(lambda: ctypes.string_at(0))
load_fails, load_hangs, load_crashes = (Odd(None, how) for how in [(int, ('x',)), (time.sleep, (99,)), (os._exit, (3,))])
inner, last = load_fails.inner, 2
os.remove('gone.py')`);
  await saved(agent);
  await crash(agent);
  const result = await agent.python('[first, inner, last]');
  expect(result.result_json).toEqual([1, [1], 2]);
  for (const loss of [
    '`con` (socket.socket) could not be saved',
    '`file` (_io.TextIOWrapper) could not be saved: a file cannot be kept open',
    '`hangs` (Odd) could not be saved: that did not end',
    '`crashes` (Odd) could not be saved: that crashed',
    '`old` (gone.Old) could not be loaded: ModuleNotFoundError',
    '`load_fails` (Odd) could not be loaded: ValueError',
    '`load_hangs` (Odd) could not be loaded: that did not end',
    '`load_crashes` (Odd) could not be loaded: that crashed',
  ])
    expect(told(result)).toContain(loss);
});

test('past the limit or short of memory, the largest are left out by name, and the session lives', async () => {
  const agent = await serve({}, { limits: { memory_mb: 384, variables_mb: 30 } });
  await agent.value(`
class Copies:
    def __reduce__(self): return bytes, (b'x' * (500 << 20),)
import os
huge, large, fits, copies = bytes(40 << 20), os.urandom(20 << 20), os.urandom(15 << 20), Copies()`);
  await saved(agent);
  const next = await agent.python('len(huge)');
  expect(next).toMatchObject({ status: 'ok', state_lost: false });
  expect(told(next)).toMatch(/would not outlast a restart: `huge`.*30 MB.*`large`.*`copies`.*free memory/);
  await crash(agent);
  expect(await agent.value("[name in globals() for name in ('huge', 'large', 'fits')]")).toEqual([false, false, true]);
});

test('a dry run can use an executor that an earlier call made, and is refused a pool of processes at once', async () => {
  const agent = all.in('pools');
  await agent.value(`
from concurrent.futures import ThreadPoolExecutor, ProcessPoolExecutor
import multiprocessing
threads, processes, pool = ThreadPoolExecutor(2), ProcessPoolExecutor(1), multiprocessing.Pool(1)
[each.submit(abs, -1).result() for each in (threads, processes)]`);
  expect(await agent.value('list(threads.map(abs, [-1, -2]))', { dry_run: true })).toEqual([1, 2]);
  for (const code of ['processes.submit(abs, 1).result()', 'pool.map(abs, [1])'])
    expect((await agent.python(code, { dry_run: true, timeout_secs: 30 })).status).toBe('raised');
});

test('after out of memory; and what runs out of memory in loading is left out, once', async () => {
  const agent = await serve({ PYMCP_MEMORY_MB: '256' });
  await agent.value(`
class Grows:
    def __reduce__(self): return eval, ("[b'x' * (1 << 20) + bytes(n) for n in range(900)]",)
small, grows, after = 1, Grows(), 2`);
  await saved(agent);
  expect((await agent.python("hog = b'x' * (900 << 20)")).status).toBe('out_of_memory');
  const next = await agent.python('[small, after]');
  expect(next.result_json).toEqual([1, 2]);
  expect(told(next)).toContain('`grows` (Grows) could not be loaded: that ran out of memory');
  expect(told(await agent.python('small'))).toBe('');
});
