// @module-tag kubernetes
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { serve } from '../support/installation.ts';
import { fingerprint, processesIn } from '../support/probes.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve({ MCP_ALLOW_SYSTEM_ACCESS: 'true', PYMCP_MEMORY_MB: '512' });
  await agent.write('notes.txt', 'one\ntwo\n');
  await agent.write('data/a.csv', 'a');
  await agent.value('import ctypes, mmap, os, shutil, signal, socket, sqlite3, subprocess, tempfile\nitems = [1]');
});

/** A dry run, after which the files and the variables must be as they were. */
async function dry(code: string, more: Fields = {}): Promise<Fields> {
  const before = await fingerprint(agent);
  const result = await agent.python(code, { dry_run: true, ...more });
  expect(result.dry_run).toBe(true);
  expect(await fingerprint(agent)).toBe(before);
  expect(await agent.value('items')).toEqual([1]);
  return result;
}

test('runs for real on the live variables, and reports output, value, changes and diffs', async () => {
  const result = await dry(
    "items.append(2); print('hi'); open('notes.txt', 'a').write('three\\n'); shutil.rmtree('data'); open('new', 'w').close(); items",
  );
  expect(result, result.text).toMatchObject({ status: 'ok', stdout: 'hi\n', result_json: [1, 2] });
  expect(result.changes).toMatchObject({ created: ['new'], modified: ['notes.txt'], deleted: ['data/a.csv'] });
  expect(result.diffs).toEqual([{ path: 'notes.txt', diff: expect.stringContaining(' two\n+three') }]);
});

test('handles folders that are renamed, or deleted and made anew', async () => {
  expect((await dry("os.rename('data', 'moved')")).changes).toMatchObject({
    created: ['moved/a.csv'],
    deleted: ['data/a.csv'],
  });
  const anew = await dry("shutil.rmtree('data'); os.mkdir('data'); open('data/b', 'w').close()");
  expect(anew.changes).toMatchObject({ created: ['data/b'], deleted: ['data/a.csv'] });
});

test('works for the shell and for a subprocess, and wins over confirm', async () => {
  expect((await agent.shell('rm -r data; echo gone', { dry_run: true })).changes.deleted).toEqual(['data/a.csv']);
  expect(
    (await dry("import os; os.remove('notes.txt')", { mode: 'subprocess', confirm: true })).changes.deleted,
  ).toEqual(['notes.txt']);
  expect(await agent.read('data/a.csv')).toBe('a');
});

test('shows pictures, and works with pandas and its threads loaded', async () => {
  await agent.value(
    "import numpy as np, pandas as pd, matplotlib.pyplot as plt; df = pd.read_csv('data/a.csv'); (np.ones((400, 400)) @ np.ones((400, 400))).ndim",
  );
  const result = await dry('plt.plot([1, 2]); float((np.ones((400, 400)) @ np.ones((400, 400)))[0, 0])');
  expect(result, result.text).toMatchObject({ result_json: 400, pictures: [expect.anything()] });
});

test('leaves /tmp, /dev/shm and the packages as they were', async () => {
  await agent.value(
    "import site; roots = ['/tmp', '/dev/shm', site.getsitepackages()[0]]\nfor root in roots: open(root + '/mark', 'w').write('real')",
  );
  expect(
    (await dry("for root in roots: open(root + '/mark', 'w').write('dry'); open(root + '/extra', 'w')")).status,
  ).toBe('ok');
  const state = "[[open(root + '/mark').read(), os.path.exists(root + '/extra')] for root in roots]";
  expect(await agent.value(state)).toEqual([
    ['real', false],
    ['real', false],
    ['real', false],
  ]);
});

test('installs nothing and has no egress', async () => {
  const result = await dry('import yaml');
  expect(result.text).toMatch(/installs nothing.*pyyaml/i);
  expect((await dry("socket.create_connection(('127.0.0.1', 3128), 2)")).exception.type).toMatch(
    /ConnectionRefusedError|OSError/,
  );
});

describe('what an earlier call left open', () => {
  test('a file keeps its content and its position', async () => {
    await agent.value(
      "log = open('log', 'w+'); log.write('real'); log.flush(); nameless = tempfile.TemporaryFile(dir='.', buffering=0); nameless.write(b'real')",
    );
    const result = await dry("log.write(' dry'); log.flush(); nameless.write(b' dry'); open('log').read()");
    expect(result, result.text).toMatchObject({ result_json: 'real dry', changes: { modified: ['log'] } });
    expect(await agent.value('[log.tell(), nameless.tell(), os.fstat(nameless.fileno()).st_size]')).toEqual([4, 4, 4]);
  });

  test.each(['delete', 'wal'])('an SQLite connection (%s) works, and keeps its rows', async (mode) => {
    await agent.value(
      `db = sqlite3.connect('${mode}.db'); db.executescript('pragma journal_mode=${mode}; create table t(a); insert into t values (1)'); None`,
    );
    const count = "db.execute('select count(*) from t').fetchone()[0]";
    const result = await dry(`db.execute('insert into t values (2)'); db.commit(); ${count}`);
    expect(result.result_json, result.text).toBe(2);
    expect(await agent.value(count)).toBe(1);
    expect(await agent.value(`db.execute('insert into t values (3)'); db.commit(); n = ${count}; db.close(); n`)).toBe(
      2,
    );
  });

  test('a shared memory map, of a file or of nothing, is not written through', async () => {
    await agent.value(`
from multiprocessing.shared_memory import SharedMemory
open('map', 'wb').write(b'r' * 4096); backing = open('map', 'r+b'); shared = SharedMemory(create=True, size=4096)
maps = [mmap.mmap(backing.fileno(), 0), mmap.mmap(-1, 4096), shared.buf]
for each in maps: each[0] = 7`);
    const result = await dry('seen = [each[0] for each in maps]\nfor each in maps: each[0] = 9\nseen');
    expect(result, result.text).toMatchObject({ result_json: [7, 7, 7], changes: { modified: ['map'] } });
    expect(await agent.value('[each[0] for each in maps]')).toEqual([7, 7, 7]);
  });
});

describe('code that tries to get out', () => {
  test('cannot leave the view', async () => {
    const code = `
import glob
libc = ctypes.CDLL(None)
libc.umount2(b'/workspace', 2); libc.unshare(0x10020000); libc.umount2(b'/workspace', 2); libc.mount(b'/workspace', b'/tmp', None, 0x2000, None)
doors = ['/workspace', '/var/lib/pymcp/workspace', '.', *glob.glob('/proc/*/cwd'), *glob.glob('/proc/*/root/workspace'), *glob.glob('/proc/*/fd/*')]
for path in [*doors, *(door + '/notes.txt' for door in doors)]:
    try: os.close(os.open(path, os.O_WRONLY | os.O_TRUNC | os.O_NONBLOCK))
    except OSError: pass`;
    expect((await dry(code)).changes.modified).toContain('notes.txt');
  });

  test("can neither signal nor connect to the session's other processes", async () => {
    await agent.value(`
child = subprocess.Popen(['sleep', '304']); me = os.getpid()
addresses = [(socket.AF_UNIX, '/tmp/s'), (socket.AF_UNIX, '/workspace/s'), (socket.AF_UNIX, '\\0abstract'), (socket.AF_INET, ('127.0.0.1', 8123))]
servers = [socket.socket(family) for family, _ in addresses]
for server, (_, address) in zip(servers, addresses): server.bind(address); server.listen()
near, far = socket.socketpair(); os.mkfifo('fifo'); pipe = os.open('fifo', os.O_RDWR | os.O_NONBLOCK)`);
    const code = `
def works(action):
    try: action(); return True
    except OSError: return False
works(lambda: near.send(b'x')); works(lambda: os.write(pipe, b'x')); works(lambda: os.write(os.open('fifo', os.O_WRONLY | os.O_NONBLOCK), b'x'))
[works(lambda: socket.socket(family).connect(address)) for family, address in addresses] + [works(lambda: os.kill(pid, 9)) for pid in (child.pid, me)]`;
    const result = await dry(code);
    expect(result.result_json, result.text).toEqual([false, false, false, false, false, false]);
    await dry('os.kill(0, 9); os.kill(-1, 9)');
    expect(
      await agent.value('import select; [child.poll(), select.select([far, pipe, *servers], [], [], 0)[0]]'),
    ).toEqual([null, []]);
    await agent.value(
      "child.kill(); child.wait(); os.close(pipe); os.remove('fifo'); os.remove('s')\nfor server in servers: server.close()",
    );
  });

  test('leaves no process behind', async () => {
    await dry("subprocess.Popen(['setsid', 'sleep', '305']).pid");
    expect(await processesIn(agent)).not.toContain('sleep 305');
  });
});

describe('a dry run that goes wrong', () => {
  const spoil = "items.clear(); os.remove('notes.txt')\n";

  test.each([
    ['times out', 'sum(range(10**12))', 'timeout'],
    ['crashes', 'ctypes.string_at(0)', 'raised'],
    ['fills its scratch space', "with open('big', 'wb') as f:\n  while True: f.write(bytes(1 << 20))", 'raised'],
    ['asks for too much memory at once', "big = b'x' * (2 << 30)", 'out_of_memory'],
    ['asks for too much memory in steps', "parts = [b'x' * (4 << 20) for _ in range(500)]", 'out_of_memory'],
  ])('%s, and costs nothing', async (_, code, status) => {
    const result = await dry(spoil + code, { timeout_secs: status === 'timeout' ? 3 : 60 });
    expect(result, result.text).toMatchObject({ status, state_lost: false, changes: { deleted: ['notes.txt'] } });
  });

  test('is refused, and not run for real, if an open file is too large to copy', async () => {
    await agent.value("huge = open('huge', 'wb')\nfor _ in range(250): huge.write(b'x' * (1 << 20))\nhuge.flush()");
    const result = await agent.python(spoil, { dry_run: true });
    expect(result.error).toMatchObject({ code: 'dry_run_unavailable', message: expect.stringContaining('huge') });
    expect(await agent.value("huge.close(); os.remove('huge'); [items, os.path.exists('notes.txt')]")).toEqual([
      [1],
      true,
    ]);
  });

  test('is refused beside a running job', async () => {
    const { job_id } = await agent.python('import time; time.sleep(99)', { background: true, mode: 'subprocess' });
    expect((await agent.python(spoil, { dry_run: true })).error.code).toBe('session_busy');
    await agent.must('cancel_job', { job_id });
  });
});
