// @module-tag slow
import { expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { containersOf, havePreloaded } from '../support/engine.ts';
import { TestIndex } from '../support/index-server.ts';
import { Installation, NO_POOL } from '../support/installation.ts';
import { wheel } from '../support/distributions.ts';

const IS_PRELOADED = "'ft2font' in open('/proc/self/maps').read()";

/** A session whose sandbox has imported the default libraries. Its first call chooses the interpreter. */
async function pooled(env = {}): Promise<Agent> {
  const installation = new Installation({ PYMCP_POOL_SIZE: '1', PYMCP_PRELOAD: '', ...env });
  const agent = await installation.serve();
  await agent.must('list_sessions');
  const ready = () => containersOf(installation.id).then(havePreloaded);
  await expect.poll(ready, { timeout: 120_000, interval: 500 }).toEqual([true]);
  return agent;
}

async function preloaded(env = {}): Promise<Agent> {
  const agent = await pooled(env);
  expect(await agent.value(`name = 'sales.csv'; ${IS_PRELOADED}`)).toBe(true);
  return agent;
}

test('code gives the same in the preloaded interpreter as in one that imported nothing ahead', async () => {
  const [ahead, plain] = [await preloaded(), await new Installation(NO_POOL).serve()];
  await plain.value('name = 0');
  const draw = 'import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.gcf().canvas.draw(); plt.close()';
  const cells = [
    "import sys; [name for name in ('calendar', 'csv', 'logging', 'random', 'threading', 'six') if name in sys.modules]",
    "open('secrets.py', 'w').write('KEY = 1'); import secrets; secrets.KEY",
    "import importlib.util as u; spec = u.find_spec('csv'); m = u.module_from_spec(spec); spec.loader.exec_module(m); m.QUOTE_ALL, spec.origin",
    "import concurrent.futures, tempfile; [name in sys.modules for name in ('threading', 'random', 'numpy')]",
    "import runpy; 'Template' in runpy.run_module('string')",
    "import os; os.remove('secrets.py'); del sys.modules['secrets']",
    `open('matplotlibrc', 'w').write('lines.linewidth: 7'); os.environ['MPLBACKEND'] = 'svg'\n${draw}\nplt.rcParams['lines.linewidth'], plt.get_backend()`,
    "import pandas as pd, pickle; table = pickle.loads(pickle.dumps(pd.DataFrame({'a': [1, 2]}))); table.plot().has_data()",
    "len(plt.figure().add_subplot(projection='3d').plot([1], [2], [3]))",
  ];
  for (const code of cells) {
    const [got, wanted] = await Promise.all([ahead, plain].map((each) => each.python(code, { confirm: true })));
    expect(wanted.exception, code).toBeUndefined();
    expect([got.exception, got.result, got.stderr, got.images?.length], code).toEqual([
      undefined,
      wanted.result,
      wanted.stderr,
      wanted.images?.length,
    ]);
  }
});

const THREADS = "import numpy, os; numpy.ones((300, 300)) @ numpy.ones((300, 300)); len(os.listdir('/proc/self/task'))";

test('a first call that tunes numpy gets it as tuned', async () => {
  const result = await (await pooled()).python(THREADS, { env: { OPENBLAS_NUM_THREADS: '1' } });
  expect(result).toMatchObject({ result: '1', stderr: '' });
});

test('a later call that tunes numpy is told how to have that, and the way works', async () => {
  const agent = await preloaded();
  const result = await agent.python(
    "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'; import numpy; int(numpy.ones(2).sum())",
  );
  expect(result).toMatchObject({
    result: '2',
    stderr: expect.stringMatching(/without OPENBLAS_NUM_THREADS.*reset_session/),
  });
  await agent.must('reset_session', { keep_variables: true, confirm: true });
  expect(await agent.value(THREADS)).toBe(1);
});

test('a version that is installed before the first call is used, and one that comes too late is named', async () => {
  const index = await TestIndex.start([wheel('numpy', '99.0')]);
  const install = { packages: ['numpy==99.0'], confirm: true };
  const early = await pooled({ PYMCP_INDEX_URL: index.url });
  await early.must('install_packages', install);
  expect(await early.value('import numpy; numpy.VERSION')).toBe('99.0');
  const late = await preloaded({ PYMCP_INDEX_URL: index.url });
  expect((await late.must('install_packages', install)).text).toContain('keeps the old version of: numpy');
  expect(await late.value('import pandas; int(pandas.Series([1, 2]).sum())')).toBe(3);
});
