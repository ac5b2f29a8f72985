// @module-tag kubernetes
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { serve } from '../support/installation.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve({ PYMCP_POLICY: 'trusted' });
});

describe('a cell', () => {
  test('runs pandas in gVisor, and keeps its variables', async () => {
    await agent.value("import pandas as pd\ndf = pd.DataFrame({'k': list('aba'), 'v': [1, 2, 3]})");
    const result = await agent.python(
      "print('gvisor' in open('/proc/cmdline').read())\nint(df.groupby('k').v.sum().a)",
    );
    expect(result).toMatchObject({ status: 'ok', stdout: 'True\n', result: '4', result_json: 4, exit_code: 0 });
    expect(result.text).toContain('True\n=> 4\n');
    expect(result.state_lost).toBe(false);
  });

  test('has no result for None or a statement', async () => {
    for (const code of ['None', 'x = 1', '', '# nothing', '1 + 1;'])
      expect(await agent.python(code)).not.toHaveProperty('result');
  });

  test.each([
    [
      'import numpy as np; {"a": np.arange(3), "b": np.float32(0.5), 3: (True, None)}',
      { a: [0, 1, 2], b: 0.5, 3: [true, null] },
    ],
    [
      'import dataclasses\n@dataclasses.dataclass\nclass P:\n  x: int\n  tags: set\nP(1, {"b", "a"})',
      { x: 1, tags: ['a', 'b'] },
    ],
    ['import datetime; datetime.date(2026, 1, 2)', '2026-01-02'],
    ['float("nan")', undefined],
    ['2 ** 80', undefined],
    ['object()', undefined],
    ['list(range(10**5))', undefined],
    ['loop = []; loop.append(loop); loop', undefined],
  ])('gives a small, exact JSON form of %j', async (code, expected) => {
    expect(await agent.value(code)).toEqual(expected);
  });

  test.each(['inline', 'subprocess'])('takes stdin, args, globals, cwd and env (%s)', async (mode) => {
    await agent.must('create_directory', { path: 'sub' });
    const given = {
      mode,
      stdin: 'é\nrest',
      args: ['-x', '$(a b)'],
      globals: { g: { n: [1] } },
      cwd: 'sub',
      env: { A: 'b c' },
    };
    const code = 'import os, sys; [input(), sys.stdin.read(), sys.argv[1:], g, os.getcwd(), os.environ["A"]]';
    expect(await agent.value(code, given)).toEqual([
      'é',
      'rest',
      ['-x', '$(a b)'],
      { n: [1] },
      '/workspace/sub',
      'b c',
    ]);
    const after = 'import os, sys; [sys.stdin.read(), sys.argv[1:], os.getcwd(), "A" in os.environ]';
    expect(await agent.value(after, { mode })).toEqual(['', [], '/workspace', false]);
  });

  test('in a subprocess sees no variables, leaves none, and ends as python does', async () => {
    await agent.value('mine = 1');
    const code = 'import atexit; atexit.register(print, "bye"); theirs = 2; "mine" in globals()';
    expect(await agent.python(code, { mode: 'subprocess' })).toMatchObject({ result: 'False', stdout: 'bye\n' });
    expect(await agent.value('"theirs" in globals()')).toBe(false);
  });

  test('from script_path imports its siblings and knows its file', async () => {
    await agent.write('app/main.py', 'import sibling\nprint(__name__, __file__, sibling.N)');
    await agent.write('app/sibling.py', 'N = 3');
    const result = await agent.call('execute_python', { script_path: 'app/main.py' });
    expect(result).toMatchObject({ stdout: '__main__ /workspace/app/main.py 3\n', changes: { created: [] } });
  });

  test('reports its time and its peak memory', async () => {
    const result = await agent.python('import time; big = b"x" * (200 << 20); time.sleep(0.2); del big', {
      mode: 'subprocess',
    });
    expect(result.duration_ms).toBeGreaterThanOrEqual(200);
    expect(result.peak_memory_mb).toBeGreaterThan(200);
  });

  test('imports the new code of a module that was edited, and says so', async () => {
    await agent.write('app/sibling.py', 'N = 4');
    expect(await agent.call('execute_python', { script_path: 'app/main.py' })).toMatchObject({
      stdout: expect.stringMatching(/ 4\n$/),
      text: expect.stringContaining('app/sibling.py'),
    });
  });

  test('can wrap stdout anew, and a redirection that an error cut short is taken back', async () => {
    const wrap = "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer, line_buffering=True); print('a')";
    for (const code of [wrap, wrap]) expect((await agent.python(code)).stdout).toBe('a\n');
    await agent.python('sys.stdout = io.StringIO(); 1/0');
    expect((await agent.python("print('b')")).stdout).toBe('b\n');
  });

  test('of 300 KB runs', async () => {
    expect(await agent.value(`total = 0\n${'total += 1\n'.repeat(30_000)}total`)).toBe(30_000);
  });

  test('is __main__', async () => {
    const code = "import math\ndef f(): return math.isqrt(81)\nif __name__=='__main__': print(f())";
    expect((await agent.python(code)).stdout).toBe('9\n');
  });

  test('can make a task before its first await, and is told of one that it leaves', async () => {
    const awaited = await agent.python("import asyncio; task = asyncio.create_task(asyncio.sleep(0, 'x'))\nawait task");
    expect([awaited.result, awaited.notices]).toEqual(["'x'", undefined]);
    const left = await agent.python('await asyncio.sleep(0)\ntask = asyncio.create_task(asyncio.sleep(0.2, 7))');
    expect(left.notices).toEqual([expect.stringContaining('1 asyncio task(s) are unfinished')]);
    expect(await agent.value('await task')).toBe(7);
    expect((await agent.python('asyncio.get_running_loop()')).text).toContain('Add `await asyncio.sleep(0)`');
  });

  test('can await, use asyncio.run, and await again', async () => {
    expect(await agent.value("import asyncio; await asyncio.sleep(0,'x')")).toBe('x');
    expect(await agent.value("asyncio.run(asyncio.sleep(0,'y'))")).toBe('y');
    expect(await agent.value("await asyncio.sleep(0,'z')")).toBe('z');
  });

  test('can give its function to a pool of processes', async () => {
    const code =
      'import multiprocessing\ndef sq(n): return n * n\nwith multiprocessing.Pool(2) as p: r = p.map(sq, [2, 3])\nr';
    expect(await agent.value(code)).toEqual([4, 9]);
  });

  test('can use the usual libraries under the seccomp profile', async () => {
    const code = `
import numpy, pandas, ssl, sqlite3, uuid, threading, subprocess, pyarrow.parquet, openpyxl
from multiprocessing.shared_memory import SharedMemory
ssl.create_default_context(); uuid.uuid1(); sqlite3.connect('/tmp/a.db').execute('create table t(a)')
t = threading.Thread(target=numpy.linalg.inv, args=(numpy.eye(300),)); t.start(); t.join()
m = SharedMemory(create=True, size=100 << 20); m.buf[:] = bytes(100 << 20); m.close(); m.unlink()
pandas.DataFrame({'a': [1]}).to_parquet('/tmp/a.parquet'); pandas.read_parquet('/tmp/a.parquet').to_excel('/tmp/a.xlsx')
subprocess.check_output(['git', '--version'], text=True)[:3]`;
    expect(await agent.value(code)).toBe('git');
  });

  test("is not upset by the user's own json.py and token.py", async () => {
    const other = agent.in('shadowed');
    for (const name of ['json', 'token', 'traceback']) await other.write(`${name}.py`, 'raise SystemExit(9)');
    for (const mode of ['inline', 'subprocess']) {
      expect((await other.python('1/0', { mode })).exception.type).toBe('ZeroDivisionError');
    }
  });
});

describe('nothing hangs on a terminal', () => {
  test('input() fails at once, with a hint', async () => {
    const result = await agent.python("input('name? ')");
    expect(result).toMatchObject({ status: 'raised', exception: { type: 'EOFError' } });
    expect(result.text).toContain('`stdin`');
  });

  test('breakpoint() goes on', async () => {
    expect(await agent.value('breakpoint(); 1')).toBe(1);
  });

  test('a child that reads stdin gets its end', async () => {
    expect((await agent.python("import subprocess; subprocess.run(['cat']); print(1)")).stdout).toBe('1\n');
  });
});

describe('failures', () => {
  test('SystemExit gives its code and keeps the variables', async () => {
    expect(await agent.python("k=5; print('a'); raise SystemExit(3)")).toMatchObject({
      status: 'raised',
      stdout: 'a\n',
      exit_code: 3,
    });
    expect((await agent.python('exit()')).status).toBe('ok');
    expect(await agent.value('[k, input()]', { stdin: 'x' })).toEqual([5, 'x']);
  });

  test.each([
    ['import os; os._exit(4)', 'exit code 4'],
    ['import ctypes; ctypes.string_at(0)', 'SIGSEGV'],
  ])('%s names the cause, and the next call works', async (code, cause) => {
    const result = await agent.python(code);
    expect(result).toMatchObject({ status: 'raised', state_lost: true });
    expect(result.text).toContain(cause);
    expect(await agent.python('1+1')).toMatchObject({ result: '2', state_lost: false });
  });

  test('a traceback has the source of both cells and no frame of ours', async () => {
    await agent.value("def g(d): return d['z']");
    const { stdout, exception } = await agent.python("print('pre'); g({})");
    expect(stdout).toBe('pre\n');
    expect(exception).toMatchObject({ type: 'KeyError', message: "'z'" });
    expect(exception.traceback).toMatch(/print\('pre'\); g\({}\)[^]*return d\['z'\]/);
    expect(exception.traceback.match(/File "[^"]*"/g)).toEqual([
      expect.stringContaining('<cell'),
      expect.stringContaining('<cell'),
    ]);
  });

  test('a syntax error has its line and a caret', async () => {
    const { exception } = await agent.python('x = (1,');
    expect(exception.type).toBe('SyntaxError');
    expect(exception.traceback).toMatch(/line 1\n +x = \(1,\n +\^/);
  });

  test('notebook syntax is handled, or the tool to use is named', async () => {
    expect(await agent.value('%matplotlib inline\n1')).toBe(1);
    expect(await agent.value('```python\n2\n```')).toBe(2);
    expect(await agent.value('"""\n!pip install x\n"""')).toBe('\n!pip install x\n');
    expect((await agent.python('!pip install x')).error.message).toContain('install_packages');
  });
});
