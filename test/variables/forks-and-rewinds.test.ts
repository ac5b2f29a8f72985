// @module-tag slow
import { expect, test } from 'vitest';
import type { Fields } from '../support/agent.ts';
import { containersOf } from '../support/engine.ts';
import { type Env, Installation, NO_POOL, serve } from '../support/installation.ts';
import { crash, saved } from '../support/variables.ts';

const env = { PYMCP_POLICY: 'trusted' };

test.each([
  [
    'polars',
    "import polars as pl; df = pl.DataFrame({'k': [1, 1, 2] * 50_000, 'v': 1})",
    "df.group_by('k').agg(pl.col('v').sum()).sort('k')['v'].to_list()",
    [100_000, 50_000],
  ],
  [
    'DuckDB',
    "import duckdb; con = duckdb.connect(); con.execute('create table t as from range(3000000)');",
    "con.execute('select count(distinct range % 7) from t').fetchone()[0]",
    7,
  ],
  [
    "scikit-learn's OpenMP",
    'import numpy as np; from sklearn.cluster import KMeans; x = np.repeat([[0.0], [9.0]], 9000, axis=0)',
    'sorted(KMeans(2, n_init=1).fit(x).cluster_centers_.round().ravel().tolist())',
    [0, 9],
  ],
  [
    'numba',
    'import numba\n@numba.njit(parallel=True)\ndef total(n):\n  t = 0\n  for i in numba.prange(n): t += i\n  return t',
    'total(1001)',
    500_500,
  ],
])(
  'once %s has used its threads, a dry run gives the right result, and so does a restart',
  async (_, setup, query, right) => {
    const agent = await serve(env);
    await agent.value(setup);
    expect(await agent.value(query)).toEqual(right);
    expect(await agent.value(`marked = 1; ${query}`, { dry_run: true, timeout_secs: 100 })).toEqual(right);
    await saved(agent);
    await crash(agent);
    expect(await agent.value("'marked' in dir()")).toBe(false);
    expect(await agent.value(query)).toEqual(right);
  },
);

test('with no saved variables to stand in, a dry run that waits for lost threads is refused', async () => {
  const agent = await serve({ ...env, PYMCP_KEEP_VARIABLES: 'false' });
  const query = "pl.DataFrame({'k': [1, 2] * 50_000}).group_by('k').len().height";
  await agent.value(`import polars as pl; ${query}`);
  expect((await agent.python(query, { dry_run: true, timeout_secs: 100 })).error.code).toBe('dry_run_unavailable');
  expect(await agent.value(query)).toBe(2);
});

test('a fork has the packages, and a rewind takes them back with the variables', async () => {
  const agent = await serve(env);
  await agent.value('x = 1');
  await saved(agent);
  const { executions } = await agent.must('inspect_session', { include: ['executions'] });
  await agent.value("import pydantic\nclass Sale(pydantic.BaseModel):\n  units: int\nsale = Sale(units='3')", {
    dependencies: ['pydantic'],
  });
  const { fork } = await agent.must('fork_session');
  expect(await agent.in(fork).value("[sale.units, Sale(units='4').units, isinstance(sale, Sale)]")).toEqual([
    3,
    4,
    true,
  ]);
  const rewind = { variables: true, checkpoint: executions[0].checkpoint };
  await agent.must('undo', { ...rewind, dry_run: true });
  const { packages, variables } = await agent.must('undo', { ...rewind, confirm: true });
  expect([packages.map(({ name }: { name: string }) => name), variables.kept]).toEqual([
    expect.arrayContaining(['pydantic']),
    [],
  ]);
  expect(await agent.value("import importlib.util; importlib.util.find_spec('pydantic') is None")).toBe(true);
});

test('saving beside code that replaces its data never causes an out-of-memory', async () => {
  const agent = await serve({ PYMCP_MEMORY_MB: '640' });
  await agent.value('import numpy as np; a = np.zeros(1)');
  for (let round = 1; round <= 6; round++) {
    expect(await agent.python(`del a; a = np.arange(${round}, 50_000_000 + ${round}); int(a[0])`)).toMatchObject({
      result_json: round,
      state_lost: false,
    });
    await new Promise((resolve) => setTimeout(resolve, 150 + 50 * round));
  }
  await saved(agent);
  await crash(agent);
  expect(await agent.value('int(a[-1])')).toBe(50_000_005);
});

test.each([
  [
    'a frame of 1.5 GB',
    `import numpy as np, pandas as pd, pyarrow as pa
n = 35_000_000
data = pd.DataFrame({'x': np.random.rand(n), 'y': np.random.rand(n), 'i': np.arange(n), 'at': np.arange(n).view('M8[s]'),
                     's': pd.array(pa.repeat(pa.scalar('abcd', pa.large_string()), n), 'str')}, copy=False)
assert data.memory_usage().sum() > 1.5e9`,
    '[data.x.sum(), data.y.iloc[-1], int(data.i.sum()), str(data["at"].iloc[-1]), data.s.iloc[-1]]',
  ],
  [
    '1.1 GB of small objects',
    "data = [{'n': n / 3, 'text': f'{n:400}'} for n in range(1_700_000)]",
    '[len(data), data[-1]]',
  ],
])('%s outlasts a stop of the default session, right after the call', async (_, setup, probe) => {
  const installation = new Installation({ ...NO_POOL, ...env });
  const agent = (await installation.serve()).in('large');
  const patient = { timeout_secs: 300, wait_secs: 300 };
  const before = await agent.value(`${setup}\n${probe}`, patient);
  expect(await installation.pymcp(['sessions', 'stop', 'large'])).toMatchObject({ code: 0 });
  expect(await agent.python(probe, patient)).toMatchObject({
    result_json: before,
    text: expect.stringContaining('back as they were'),
  });
});

test('idle expiry and eviction wait for the last call to be saved', async () => {
  const agent = await serve({ ...env, ...NO_POOL }, { sessions: { max: 1, idle_secs: 2 } });
  const [first, second] = [agent.in('first'), agent.in('second')];
  await first.value('import time\nclass Slow:\n  def __reduce__(self): time.sleep(0.3); return int, (n,)');
  await first.value('n, slow = 1, [Slow(), Slow(), Slow()]');
  await second.value('1');
  expect(await first.value('seen, n, slow = [n, *slow], 2, [Slow(), Slow(), Slow()]; seen')).toEqual([1, 1, 1, 1]);
  const live = async () =>
    (await agent.must('list_sessions')).sessions.filter((each: Fields) => each.state !== 'stopped');
  await expect.poll(live).toEqual([]);
  expect(await first.python('[n, *slow]')).toMatchObject({ result_json: [2, 2, 2, 2], state_lost: true });
});

test('50 calls that leave large arrays alone add little to the history', async () => {
  const agent = await serve();
  await agent.value(
    'import numpy as np, pandas as pd; a = np.random.rand(4_000_000); df = pd.DataFrame({"v": a * 2}); n = 0',
  );
  for (let call = 0; call < 50; call++) {
    await saved(agent);
    await agent.value('n += 1');
  }
  expect((await agent.must('inspect_session')).usage.history_mb).toBeLessThan(2);
});

test('with memory too full to save, a notice says so, and a rewind warns that it is final', async () => {
  const agent = await serve({ PYMCP_MEMORY_MB: '512', PYMCP_POOL_SIZE: '0' });
  await agent.value("big = b'x' * (420 << 20)");
  await saved(agent);
  expect((await agent.python('b = 2')).text).toContain('too full to save');
  expect((await agent.must('undo', { variables: true, dry_run: true })).preview).toContain('would not bring them back');
});

test('a call just before its server is killed is named as not saved; with saving off, a reset deletes what was', async () => {
  const installation = new Installation(NO_POOL);
  const { agent, pid, ended } = await installation.start();
  await agent.value('x = 1');
  await saved(agent);
  await agent.value('import time\nclass Slow:\n  def __reduce__(self): time.sleep(1)\nx, slow = 2, Slow()');
  process.kill(pid, 'SIGKILL');
  await ended;
  await expect.poll(() => containersOf(installation.id)).toEqual([]);
  const once = async (env: Env, tool: string, args: object) => {
    const server = await installation.start({ env });
    return server.agent.call(tool, args).finally(() => server.agent.client.close().then(() => server.ended));
  };
  expect(await once({}, 'execute_python', { code: 'x' })).toMatchObject({
    result: '1',
    text: expect.stringContaining('had not been saved: `import time'),
  });
  await once({ PYMCP_KEEP_VARIABLES: 'false' }, 'reset_session', { confirm: true });
  expect((await once({}, 'execute_python', { code: 'x' })).status).toBe('raised');
});

test('a server for each call has the variables of the one before', async () => {
  const installation = new Installation({ PYMCP_POOL_SIZE: '0' });
  const once = async (code: string, more?: Fields) => {
    const { agent, ended } = await installation.start();
    const result = await agent.python(code, more);
    await agent.client.close();
    await ended;
    return result;
  };
  await once('import shutil as sh; x = 5');
  expect(await once('x += 1; x')).toMatchObject({
    result_json: 6,
    state_lost: true,
    text: expect.stringContaining('as they were after the call `import shutil as sh; x = 5`'),
  });
  expect((await once("sh.rmtree('data')")).status).toBe('needs_confirmation');
  expect((await once('x += 10; x', { dry_run: true })).result_json).toBe(16);
  expect((await once('x')).result_json).toBe(6);
});
