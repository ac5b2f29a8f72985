// @module-tag kubernetes
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { serve } from '../support/installation.ts';
import { processesIn } from '../support/probes.ts';
import { crash, saved, told } from '../support/variables.ts';

let all: Agent;
beforeAll(async () => {
  all = await serve({ PYMCP_POLICY: 'trusted' });
});

test('what a notebook holds comes back as it was', async () => {
  const agent = all.in('kept');
  await agent.write('lib/helper.py', 'class Thing:\n    n = 3');
  await agent.value(`
import dataclasses, enum, functools, os, sys, xml.dom.minidom
import numpy as np, pandas as pd
sys.path.append('/workspace/lib'); os.environ['MODE'] = 'test'; os.makedirs('deep'); os.chdir('deep')
import helper
thing, rate, a = helper.Thing(), 2, []
b, rows = a, [{'n': n} for n in range(3)]
row, pair, out = rows[1], (a, 1), sys.stdout
df, big = pd.DataFrame({'k': list('aab'), 'v': [1, 2, 3]}), np.arange(500_000)
groups, generator = df.groupby('k'), np.random.default_rng(1)
def scaled(n: int, plus=0): return n * rate + plus
def fails(): return 1 / 0  # the source
def counter():
    n = 0
    def step():
        nonlocal n
        n += 1
    return step, lambda: n
step, count = counter()
@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
class Colour(enum.Enum): RED = 1
class Base:
    def name(self): return 'base'
@dataclasses.dataclass
class Point(Base):
    x: int
    def name(self): return super().name() + str(rate)
point, colour = Point(1), Colour.RED`);
  await saved(agent);
  await crash(agent);
  const result = await agent.python(`
rate = 10; a.append(1); row['n'] = 9; step(); big[0] = 7; point.x = 2
[scaled(2), b, pair[0] is a, rows[1], count(), fib(20), point == Point(2), point.name(), colour is Colour.RED, thing.n,
 groups.v.sum().tolist(), int(big.sum()), generator.random() == np.random.default_rng(1).random(), out is sys.stdout,
 os.getcwd(), os.environ['MODE'], xml.dom.minidom.__name__]`);
  expect(told(result)).not.toContain('Did not come back');
  expect(result.result_json).toEqual([
    20,
    [1],
    true,
    { n: 9 },
    1,
    6765,
    true,
    'base10',
    true,
    3,
    [3, 3],
    124_999_750_007,
    true,
    true,
    '/workspace/deep',
    'test',
    'xml.dom.minidom',
  ]);
  expect((await agent.python('fails()')).exception.traceback).toContain('1 / 0  # the source');
});

test("what came from a module is that module's again, and importing it anew overwrites nothing", async () => {
  const agent = all.in('modules');
  await agent.write(
    'etl.py',
    "open('out', 'w').write('raw')\nCONFIG, MISSING = {}, object()\nclass Node:\n  def __hash__(self): return id(self)",
  );
  await agent.value(`
import enum, etl, random
from etl import CONFIG, MISSING as NONE, Node
from random import *
from os import environ
CONFIG['set'] = 1; open('out', 'w').write('later work')
model = [Node()]; optimiser = {'of': model[0]}
class Planet(enum.Enum):
    EARTH = (5, 6)
    def __init__(self, mass, radius): self.mass = mass
class Refused(Exception):
    def __init__(self, n): super().__init__(f'bad {n}')
error = Refused(1)
import random`);
  await saved(agent);
  await crash(agent);
  const result = await agent.python(`
random.seed(0)
[etl.CONFIG, CONFIG is etl.CONFIG, NONE is etl.MISSING, randint(0, 10**6), environ is __import__('os').environ,
 optimiser['of'] is model[0], Planet.EARTH.mass, str(error), open('out').read()]`);
  expect(result.result_json, result.text).toEqual([
    { set: 1 },
    true,
    true,
    885_440,
    true,
    true,
    5,
    'bad 1',
    'later work',
  ]);
  expect(told(result)).toContain('was put back: out');
});

test('after a call that changed nothing, a simple one is still saved without a fork', async () => {
  const agent = await serve({ PYMCP_POLICY: 'trusted', MCP_ALLOW_SYSTEM_ACCESS: 'true' });
  const nextPid = async () => Number((await agent.must('execute_shell', { command: 'echo $$' })).stdout);
  for (const code of ['from fractions import Fraction; half = Fraction(1, 2)', 'float(half)']) {
    await agent.value(code);
    await saved(agent);
  }
  const before = await nextPid();
  await agent.value('count = 3');
  await saved(agent);
  expect(await nextPid()).toBe(before + 1);
  await crash(agent);
  expect(await agent.value('float(half * count)')).toBe(1.5);
});

test('code that runs in saving can change no file and reach nothing, and leaves open files where they were', async () => {
  const agent = all.in('shut-in');
  await agent.write('data', 'abcdef');
  await agent.value(`
import mmap, os, socket
held = open('data', 'r+b', buffering=0); held.read(2); mapped = mmap.mmap(held.fileno(), 0)
def poke(): mapped[0] = 90; raise OSError
class Tries:
    def __reduce__(self):
        worked = []
        for number, act in enumerate([
            lambda: open('new', 'w'), lambda: os.remove('data'), lambda: os.truncate('data', 0), lambda: os.chmod('data', 0),
            lambda: held.write(b'x'), poke, lambda: open(f'/proc/{parent}/fd/{held.fileno()}', 'wb'), lambda: os.mkdir('/tmp/new'),
            lambda: socket.create_connection(('127.0.0.1', 3128)), lambda: os.kill(parent, 0), lambda: os.posix_spawn('/bin/true', ['true'], {}),
        ]):
            try: act()
            except OSError: continue
            worked.append(number)
        return list, ([worked, held.read().decode()],)
tries, parent = Tries(), os.getpid()`);
  await saved(agent);
  expect(await agent.value("[held.read().decode(), os.listdir(), open('data').read()]")).toEqual([
    'cdef',
    ['data'],
    'abcdef',
  ]);
  await agent.value('held.seek(2)');
  await saved(agent);
  await crash(agent);
  expect(await agent.value('tries')).toEqual([[], 'cdef']);
});

// Each changes the large `data` in a call that does not name it. A save that kept its earlier copy would miss that.
const UNNAMED_CHANGES = [
  ['alias = data', 'alias[0] = 1'],
  ['view = memoryview(data)[:1]', 'view[0] = 1'],
  ['def change(): data[0] = 1', 'change()'],
  ['setter = data.__setitem__', 'setter(0, 1)'],
  ['import json; json.decoder.NaN = [data]; del json', "__import__('json').decoder.NaN[0][0] = 1"],
  [
    'import threading; go = threading.Event(); thread = threading.Thread(target=lambda it: go.wait() and it.__setitem__(0, 1), args=[data]); thread.start()',
    'go.set(); thread.join()',
  ],
  ['import cProfile', "cProfile.run('data[0] = 1')"],
  ["open('reach.py', 'w').write('def it(): import __main__; __main__.data[0] = 1')", 'import reach; reach.it()'],
  ['import sys; name = "data"', 'getattr(sys.modules[__name__], name)[0] = 1'],
  ['name = "data"', 'globals()[name][0] = 1'],
];

test('large data that a call changes without naming it is saved', async () => {
  const agent = all.in('unnamed');
  for (const [setup, change] of UNNAMED_CHANGES) {
    await agent.must('reset_session', { confirm: true });
    for (const code of [`data = bytearray(2 << 20)\n${setup}`, `${change}`])
      await agent.value(code).then(() => saved(agent));
    await agent.must('reset_session', { keep_variables: true, confirm: true });
    expect.soft(await agent.value('data[0]'), change).toBe(1);
  }
});

test('a `cwd` that cannot be entered is refused, and costs no variable', async () => {
  const agent = all.in('closed');
  await agent.value("import os; os.mkdir('shut', 0); os.mkdir('here'); os.chdir('here')");
  expect((await agent.python('1', { cwd: 'shut' })).error.code).toBe('permission_denied');
  expect(await agent.python("os.chmod('here', 0)", { cwd: '.' })).toMatchObject({ status: 'ok', state_lost: false });
});

describe('recovery', () => {
  test('after a hard timeout, the next call is told which call the variables are from', async () => {
    const agent = all.in('timeout');
    await agent.value('x = 1');
    await saved(agent);
    const code = 'x = 2; import signal, time; signal.signal(2, signal.SIG_IGN); time.sleep(99)';
    expect(await agent.python(code, { timeout_secs: 1 })).toMatchObject({ status: 'timeout', state_lost: true });
    expect(await agent.must('inspect_session', { include: ['variables', 'executions'] })).toMatchObject({
      variables: [{ name: 'x', type: 'int', summary: '1' }],
      executions: [
        { code, status: 'timeout', kind: 'inline' },
        { code: 'x = 1', status: 'ok' },
      ],
    });
    const next = await agent.python('x');
    expect(next).toMatchObject({ result_json: 1, state_lost: false });
    expect(told(next)).toMatch(/after the call `x = 1`[^]*had not been saved: `x = 2/);
  });

  test('reset_session drops the saved ones too', async () => {
    const agent = all.in('reset');
    await agent.value('secret = 1');
    await saved(agent);
    await agent.must('reset_session', { confirm: true });
    await crash(agent);
    expect(await agent.value("'secret' in dir()")).toBe(false);
    const { executions } = await agent.must('inspect_session', { include: ['executions'] });
    const reset = executions.find(({ kind }: Fields) => kind === 'reset');
    const refused = await agent.call('undo', { variables: true, checkpoint: reset.checkpoint, confirm: true });
    expect(refused.error.code).toBe('unknown_checkpoint');
  });
});

describe('undo with variables', () => {
  const rewind = (agent: Agent, more: Fields = {}) => agent.must('undo', { variables: true, confirm: true, ...more });

  test('takes back the last execution, and a second one reverses it', async () => {
    const agent = all.in('rewind');
    await agent.value("import socket; rows = [1, 6, 9]; con = socket.socket(); open('a', 'w').write('1')");
    await saved(agent);
    await agent.value('rows = [n for n in rows if n > 5]');
    expect((await agent.must('undo', { dry_run: true })).preview).toMatch(/delete a\b.*changed only variables/);
    expect((await agent.call('undo', { variables: true })).preview).toMatch(/rows = \[n for.*`con` \(socket/);
    expect(await rewind(agent)).toMatchObject({
      variables: { kept: ['socket', 'rows'], lost: ['con'] },
      changes: { deleted: [] },
    });
    await rewind(agent);
    expect(await agent.python('rows')).toMatchObject({ result_json: [6, 9], state_lost: false });
    const { executions } = await agent.must('inspect_session', { include: ['executions'] });
    await rewind(agent, { checkpoint: executions.at(-2).checkpoint });
    expect(await agent.value('rows')).toEqual([1, 6, 9]);
    expect(executions.at(-1).checkpoint).toBe(1);
    expect(await rewind(agent, { checkpoint: 1 })).toMatchObject({
      variables: { kept: [] },
      changes: { deleted: ['a'] },
    });
  });

  test('says which calls came too fast to be taken back apart', async () => {
    const agent = all.in('fast');
    await agent.value('n = 0');
    await saved(agent);
    // Inline calls wait for each other in the server, so nothing comes between these.
    await Promise.all([agent.value("n = 1; open('f', 'w').close()"), agent.value('n = 2')]);
    expect((await agent.must('undo', { variables: true, dry_run: true })).preview).toMatch(
      /delete f.*are undone too: `n = 1/,
    );
    await rewind(agent);
    expect(await agent.value('import os; [n, os.listdir()]')).toEqual([0, []]);
  });
});

describe('fork_session', () => {
  test('gives the same files and variables, and then each goes its own way', async () => {
    const agent = all.in('trunk');
    await agent.value(`
import os, socket
os.makedirs('d/e'); open('d/e/f', 'w').write('one'); os.chmod('d/e/f', 0o400); os.chmod('d/e', 0o500)
os.symlink('/etc/passwd', 'link'); os.mkfifo('pipe')
def look(): return [[p, s.st_mode, s.st_size] for p in ('d/e/f', 'link', 'pipe') for s in [os.lstat(p)]] + [os.stat('d/e').st_mode, str(os.stat('d/e/f').st_mtime_ns)]
items, con = [1], socket.socket()`);
    const forked = await agent.must('fork_session', { name: 'branch' });
    expect(forked).toMatchObject({
      fork: 'branch',
      variables: { kept: ['os', 'socket', 'look', 'items'], lost: ['con'] },
    });
    const branch = all.in('branch');
    expect((await branch.call('undo', { dry_run: true })).error.code).toBe('nothing_to_undo');
    expect(await branch.value('look()')).toEqual(await agent.value('look()'));
    await branch.value("items.append(2); open('new', 'w').close()");
    expect(await agent.value("[items, os.path.exists('new')]")).toEqual([[1], false]);
    expect((await agent.call('fork_session', { name: 'branch' })).error.code).toBe('already_exists');
    await agent.must('delete_session', { confirm: true });
    await saved(branch);
    await crash(branch);
    expect(await branch.value('items')).toEqual([1, 2]);
  });

  test("counts against the caller's quota, and is refused while a job runs", async () => {
    const agent = await serve({}, { principals: { local: { max_sessions: 2 } } });
    const { job_id } = await agent.python('import time; time.sleep(99)', { background: true });
    expect((await agent.call('fork_session')).error.code).toBe('session_busy');
    await agent.must('cancel_job', { job_id });
    await agent.must('fork_session');
    expect((await agent.call('fork_session')).error.code).toBe('quota_exceeded');
    expect((await agent.must('list_sessions')).sessions).toHaveLength(2);
  });
});

test('saves leave no process behind', async () => {
  const agent = all.in('tidy');
  for (let n = 0; n < 3; n++) await agent.value(`n = ${n}`).then(() => saved(agent));
  await expect.poll(() => processesIn(agent)).not.toContain('zombie');
  expect((await agent.python('import os; os.wait()')).exception.type).toBe('ChildProcessError');
});

test('health_check gives the limit on saved variables, which follows the disk limit', async () => {
  expect((await all.must('health_check')).text).toContain('Up to 4096 MB');
});

test('with saving off, nothing is kept, and health_check says so', async () => {
  const agent = await serve({ PYMCP_KEEP_VARIABLES: 'false' });
  await agent.value('x = 1');
  expect((await agent.call('undo', { variables: true, confirm: true })).error.code).toBe('variables_unavailable');
  expect(told(await crash(agent))).toContain('Variables are gone');
  expect(await agent.value("'x' in dir()")).toBe(false);
  expect((await agent.must('health_check')).text).toContain('`sessions.keep_variables` is off');
});
