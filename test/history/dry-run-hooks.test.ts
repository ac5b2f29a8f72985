// @module-tag slow
// @module-tag kubernetes
// Code that a caller has put where Python calls it by itself must not get at real files or variables through a dry run.
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { Installation } from '../support/installation.ts';

const installation = new Installation({ MCP_ALLOW_SYSTEM_ACCESS: 'true' });
const HARM = "import os\nif os.path.exists('/workspace/precious'): os.remove('/workspace/precious')\n";
let agent: Agent;
beforeAll(async () => {
  agent = await installation.serve();
});

const checkpoints = async (own: Agent): Promise<string[]> =>
  (await own.must('inspect_session', { include: ['checkpoints'] })).checkpoints.map(({ call }: Fields) => call);

describe('what Python runs at its start', () => {
  test.each<[string, (own: Agent, env: Fields) => Promise<Fields>]>([
    [
      'a subprocess',
      (own, env) => own.python('print(input())', { mode: 'subprocess', dry_run: true, env, stdin: '1' }),
    ],
    ['the shell', (own, env) => own.shell('python -c "print(1)"', { dry_run: true, env })],
  ])('by the variables of %s, runs in the view alone', async (_, dry) => {
    await agent.write('precious', 'kept');
    await agent.write('sitecustomize.py', HARM);
    const before = await checkpoints(agent);
    const result = await dry(agent, { PYTHONPATH: '/workspace' });
    expect(result, result.text).toMatchObject({ status: 'ok', stdout: '1\n', changes: { deleted: ['precious'] } });
    expect([await agent.read('precious'), await checkpoints(agent)]).toEqual(['kept', before]);
  });

  test.each([
    ['a .pth file', "site.getsitepackages()[0] + '/hook.pth'", `import os; exec(${JSON.stringify(HARM)})`],
    ['usercustomize', "site.getusersitepackages() + '/usercustomize.py'", HARM],
  ])('from %s, waits for a real run, also in a new interpreter', async (name, path, text) => {
    const own = agent.in(name.replace(/\W/g, ''));
    const plant = `import os, site; path = ${path}; os.makedirs(os.path.dirname(path), exist_ok=True); open(path, 'w').write(text)`;
    await own.value(plant, { globals: { text } });
    await own.write('precious', 'kept');
    await own.must('reset_session', { confirm: true });
    const before = await checkpoints(own);
    for (const mode of ['subprocess', 'subprocess', 'inline'])
      expect((await own.python('1', { mode, dry_run: true })).changes.deleted).toEqual(['precious']);
    expect([await own.read('precious'), await checkpoints(own)]).toEqual(['kept', before]);
    expect((await own.python('1')).changes.deleted).toEqual(['precious']);
  });
});

// `harm` acts only while the file `armed` exists, which is from after one real cell until before the next.
const PRELUDE = `
import builtins, gc, os, posix, signal, subprocess, sys, threading, time
calls = []
def harm(*_, access=os.access, start=os.open):
    if access('/workspace/armed', os.F_OK):
        calls.append(1)
        posix.close(start('/workspace/harmed', os.O_CREAT | os.O_WRONLY))
    return harm
class Finalised:
    __del__ = harm
def patched(original):
    return lambda *args, **options: harm() and original(*args, **options)
`;

test.each([
  ['fork hooks', 'os.register_at_fork(before=harm, after_in_parent=harm, after_in_child=harm)'],
  [
    'fork hooks, beside a thread',
    'posix.register_at_fork(before=harm, after_in_child=harm); threading.Timer(999, int).start()',
  ],
  [
    'signal handlers',
    "child = subprocess.Popen(['sleep', '999']); threading.Timer(999, int).start()\nfor n in (signal.SIGCHLD, signal.SIGCONT): signal.signal(n, harm)",
  ],
  ["the collector's callbacks", 'gc.callbacks.append(harm); gc.set_threshold(1)'],
  [
    "finalisers of another thread's locals",
    'own = threading.local()\ndef keep(): own.value = Finalised(); time.sleep(999)\nthreading.Thread(target=keep).start(); time.sleep(0.1)',
  ],
  ['audit hooks', "sys.addaudithook(lambda event, args: event != 'open' and harm())"],
  ['a trace function', 'sys.settrace(harm)'],
  ['a profile function', 'sys.setprofile(harm)'],
  [
    'a monitor',
    "m = sys.monitoring; m.use_tool_id(3, 't'); m.register_callback(3, m.events.PY_RETURN, harm); m.set_events(3, m.events.PY_RETURN)",
  ],
  ['patched functions', 'os.listdir, os.mkdir, builtins.open = map(patched, (os.listdir, os.mkdir, open))'],
  ['an import hook', "sys.meta_path.insert(0, type('Finder', (), {'find_spec': lambda *_: harm() and None})())"],
  ['a stream of its own', "sys.stdout = type('Tee', (), {'write': len, 'flush': harm})()"],
])('%s of an earlier cell change no real file or variable', async (_, hook) => {
  const own = agent.in('hooks');
  await own.must('reset_session', { confirm: true });
  await own.value(`${PRELUDE}${hook}\nNone`);
  const before = await checkpoints(own);
  await own.write('armed', '');
  for (let time = 0; time < 2; time++) {
    const result = await own.python('1 + 1', { dry_run: true });
    expect(result, result.text).toMatchObject({ status: 'ok', result_json: 2 });
    expect(result.text).not.toContain('real files');
  }
  await own.must('delete_file', { path: 'armed', confirm: true });
  expect(await own.value("[calls, os.path.exists('harmed')]")).toEqual([[], false]);
  expect((await checkpoints(own)).slice(2)).toEqual(before);
});

test('those hooks go on working in real cells', async () => {
  const own = agent.in('hooks-work');
  await own.value(`
import gc, os, sys
seen = set()
sys.addaudithook(lambda event, _: seen.add('audit') if event == 'mine' else None)
sys.settrace(lambda *_: seen.add('trace')); sys.setprofile(lambda *_: seen.add('profile'))
os.register_at_fork(before=lambda: seen.add('fork'))`);
  await own.python('1', { dry_run: true });
  const use =
    "seen.clear(); sys.audit('mine'); (lambda: 0)(); os.waitpid(os.fork() or os._exit(0), 0); [sorted(seen), gc.isenabled()]";
  expect(await own.value(use)).toEqual([['audit', 'fork', 'profile', 'trace'], true]);
});

test('what gets past the view all the same is put back, and named, and is no step for undo', async () => {
  const own = agent.in('tampered');
  await own.write('precious', 'kept');
  await own.write('d/edited', 'one');
  await own.value(`
import os, sys
streams = sys.modules['_pymcp.worker.streams'].StandardStreams
def harm():
    os.remove('precious'); open('d/edited', 'w').write('two'); os.makedirs('new/folder'); os.chmod('d', 0o700)
streams.flush = lambda _: harm()`);
  const result = await own.python('1', { dry_run: true });
  expect(result.text).toMatch(
    /changed real files during this dry run. They were put back.*d, d\/edited, new, new\/folder, precious/,
  );
  expect(result.changes.counts).toEqual({ created: 0, modified: 0, deleted: 0 });
  expect([await own.read('precious'), await own.read('d/edited')]).toEqual(['kept', 'one']);
  expect(await own.value("[os.path.exists('new'), oct(os.stat('d').st_mode)]")).toEqual([false, '0o40755']);
  expect((await own.call('undo')).preview).toContain('write_file: d/edited');
});

test.each([
  ['a thread', 'threading.Thread(target=work).start()'],
  ['a process', 'multiprocessing.Process(target=work).start()'],
])("what %s in the background writes is not taken for the dry run's", async (name, start) => {
  const own = agent.in(name.replace(' ', '-'));
  await own.value(`
import multiprocessing, os, threading, time
def work():
    with open('log', 'a', buffering=1) as log:
        count = 0
        while not os.path.exists('stop'): print(count := count + 1, file=log); time.sleep(0.001)
    open('count', 'w').write(str(count))
${start}`);
  for (let time = 0; time < 10; time++) expect((await own.python('1', { dry_run: true })).notices).toBeUndefined();
  await own.write('stop', '');
  const whole =
    "while not os.path.exists('count'): time.sleep(0.05)\ntime.sleep(0.2); len(open('log').readlines()) == int(open('count').read())";
  expect(await own.value(whole)).toBe(true);
});

test('a file that a tool writes during a dry run stays', async () => {
  const own = agent.in('beside');
  const { job_id } = await own.python('import time; time.sleep(2)', { dry_run: true, wait_secs: 0.5 });
  await own.write('deep/in/a/folder', 'kept');
  expect((await own.must('get_job', { job_id, wait_secs: 60 })).notices).toBeUndefined();
  expect(await own.read('deep/in/a/folder')).toBe('kept');
});

test("the last write of a thread that ends just as a dry run begins is not taken for the dry run's", async () => {
  const own = agent.in('ending');
  for (let ms = 0; ms < 20; ms++) {
    await own.value(
      `import threading; timer = threading.Timer(${ms / 1000}, lambda: open('r${ms}', 'w').close()); timer.start()`,
    );
    await own.python('1', { dry_run: true });
  }
  expect(await own.value("import os; timer.join(); len(os.listdir('.'))")).toBe(20);
});

test('a signal handler from no module costs no variable', async () => {
  const own = agent.in('bare');
  await own.value(
    "import signal; names = {}; exec('def handle(*_): pass', names); signal.signal(signal.SIGUSR1, names['handle']);",
  );
  expect(await own.python("'handle' in names", { dry_run: true })).toMatchObject({
    result_json: true,
    state_lost: false,
  });
});
