// @module-tag kubernetes
// An interpreter that never stopped is the judge. ./resuming-libraries.test.ts has more libraries, and more stops.
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { serve } from '../support/installation.ts';
import { roundsOf, Twins } from '../support/twins.ts';

let all: Agent;
beforeAll(async () => {
  all = await serve({ PYMCP_POLICY: 'trusted' });
});

test.each([
  ['standard', 15],
  ['image', 30],
])('after a resume, a rewind or a fork, the %s cells show the same', async (file, oneIn) => {
  const twins = new Twins(all, file);
  await twins.expectTheSame(roundsOf(file), oneIn);
  expect(twins.differences).toEqual([]);
});

// The set-up, a probe that differs afterwards, and the words that name that.
const NAMED = [
  ['numbers = (n for n in range(9))', 'next(numbers)', '`numbers` (generator) could not be saved'],
  [
    'import functools\n@functools.cache\ndef square(n): return n * n\nsquare(2)',
    'square.cache_info()',
    '`square` has lost what `square` had cached',
  ],
  [
    "open('memo.py', 'w').write('import functools\\n@functools.cache\\ndef bag(n): return []'); import memo; memo.bag(1).append(1)",
    'memo.bag(1)',
    'the state of memo has lost what `bag` had cached',
  ],
  [
    'import types; space = types.SimpleNamespace(n=1); fields = vars(space)',
    "fields['n'] = 2; space.n",
    '`space` has a SimpleNamespace whose `__dict__` is no longer shared',
  ],
  ['import csv; csv.field_size_limit(99)', 'csv.field_size_limit()', 'what `csv.field_size_limit` set is gone'],
  [
    'import numpy as np, pyarrow as pa; source = np.arange(3); column = pa.array(source)',
    'source[0] = 9; column[0]',
    '`column` no longer shares memory with `source`',
  ],
  [
    "import sqlite3; con = sqlite3.connect(':memory:'); con.create_function('two', 0, lambda: 2)",
    "con.execute('select two()').fetchone()",
    '`con` is a new connection, without the function two',
  ],
  [
    "pending = sqlite3.connect(':memory:'); pending.execute('create table t(n)'); pending.execute('insert into t values (1)');",
    "pending.rollback(); pending.execute('select * from t').fetchall()",
    '`pending` has the changes of its open transaction committed',
  ],
  [
    "filed = sqlite3.connect('f.db'); filed.execute('create table t(n)'); filed.execute('insert into t values (1)');",
    'filed.in_transaction',
    'a transaction on its file was open',
  ],
  [
    "class Drops:\n  def __getstate__(self): return {}\ndrops = Drops(); drops.lines = (n for n in 'a')",
    'next(drops.lines)',
    '`drops` has lost the attribute `lines` of its Drops',
  ],
  [
    "import pyparsing; pyparsing.ParserElement.set_default_whitespace_chars('-')",
    'pyparsing.ParserElement.DEFAULT_WHITE_CHARS',
    'any settings inside `pyparsing` start anew',
  ],
  ["import json; line = 'json.motto = 1'; exec(line)", 'json.motto', 'whatever code in `exec` or `eval` has set'],
  ['thing = []; seen = {id(thing): 1}', 'id(thing) in seen', 'objects have other ids'],
  [
    'import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()',
    'threading.active_count()',
    'threads and processes of that time are not started again',
  ],
] as const;

test('what cannot be the same is named, and a name that is gone says why', async () => {
  const twins = new Twins(all, 'named');
  for (const [setup] of NAMED) expect((await twins.run(setup))[0].status, setup).toBe('ok');
  await twins.interrupt('resume');
  for (const [, probe, words] of NAMED) {
    const [steady, stopped] = await twins.run(probe);
    expect.soft(stopped, probe).not.toEqual(steady);
    expect.soft(twins.notices).toContain(words);
  }
  expect(twins.notices).not.toContain('back as they were');
  await twins.interrupt('resume');
  expect((await twins.run('numbers'))[1].traceback).toMatch(/`numbers` did not come back.*cannot pickle 'generator'/);
});
