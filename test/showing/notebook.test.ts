// @module-tag kubernetes
import { expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { Installation, serve } from '../support/installation.ts';
import { saved } from '../support/variables.ts';

async function exported(agent: Agent): Promise<Fields> {
  const result = await agent.must('export_notebook');
  const text = (await agent.must('read_file', { path: result.path, max_bytes: 200_000 })).content;
  const cells = JSON.parse(text).cells;
  return { ...result, intro: cells[0]?.source, cells: cells.slice(1) };
}

const sources = ({ cells }: Fields) => cells.map(({ source }: Fields) => source);

test('a notebook has what stands, with its outputs, and nothing that was tried, undone or failed for nothing', async () => {
  const installation = new Installation();
  const first = await installation.start();
  let agent = first.agent.in('work');
  expect((await agent.call('export_notebook')).error.code).toBe('nothing_to_show');
  await agent.value('rows = [1]; print("one")');
  await agent.python('rows.append("tried")', { dry_run: true });
  await agent.python('missing_name');
  await agent.python('rows.append(2); 1 / 0');
  await saved(agent);
  await agent.value('rows.append("wrong"); open("wrong.txt", "w").close()');
  await saved(agent);
  await agent.must('undo', { variables: true, confirm: true });
  await first.agent.client.close();
  await first.ended;
  agent = (await installation.serve()).in('work');
  await agent.value('import pandas as pd\npd.DataFrame({"<b>": rows})');
  const { executions } = await agent.must('inspect_session', { include: ['executions'] });
  expect(executions.filter(({ undone }: Fields) => undone).map(({ code }: Fields) => code)).toEqual([
    expect.stringContaining('wrong'),
  ]);
  const notebook = await exported(agent);
  expect(notebook).toMatchObject({ path: 'work.ipynb', intro: expect.stringMatching(/pandas==\d/) });
  expect(notebook.cells).toMatchObject([
    { source: 'rows = [1]; print("one")', outputs: [{ name: 'stdout', text: 'one\n' }] },
    { metadata: { tags: ['raises-exception'] }, outputs: [{ ename: 'ZeroDivisionError' }] },
    { outputs: [{ data: { 'text/html': expect.stringContaining('<th>&lt;b&gt;</th>') } }] },
  ]);
  expect((await agent.must('export_notebook')).path).toBe('work-2.ipynb');
  expect((await agent.call('export_notebook', { path: 'work.ipynb' })).error.code).toBe('already_exists');
  expect((await agent.call('export_notebook', { path: 'work.txt' })).error.message).toContain('.ipynb');
  const fork = agent.in((await agent.must('fork_session')).fork);
  expect((await exported(fork)).cells.slice(0, 3)).toEqual(notebook.cells);
});

test('a script repeats the files that tools wrote, the values that calls were given, and a reset', async () => {
  const agent = await serve();
  await agent.write('lib/helper.py', 'RATE = 2\n');
  await agent.value('from lib import helper\nearly = 1\nprint(helper.RATE * n)', { globals: { n: 21 } });
  await agent.must('edit_file', { path: 'lib/helper.py', old_text: '2', new_text: '3' });
  await agent.must('reset_session', { confirm: true });
  await agent.value(
    'import os, sys\nfrom lib import helper\nprint(helper.RATE, "early" in dir(), input(), os.environ["A"])',
    {
      stdin: 'typed\n',
      env: { A: 'b' },
    },
  );
  const { path } = await agent.must('export_notebook', { path: 'out/work.py' });
  const run = `import subprocess, sys, tempfile\nsubprocess.run([sys.executable, '/workspace/${path}'], cwd=tempfile.mkdtemp(), capture_output=True, text=True).stdout`;
  expect(await agent.value(run)).toBe('42\n3 False typed b\n');
});

test('a call that raised is kept if reading a variable may have changed it', async () => {
  const agent = await serve();
  const kept = [
    'import collections; counts = collections.defaultdict(int)',
    'numbers = map(int, "12x4")',
    'plain = {"a": 1}',
    'counts["a"] / counts["b"]',
    'sum(numbers)',
  ];
  const last = 'print(len(counts), list(numbers), plain)';
  for (const code of [...kept, 'plain["b"]', last]) await agent.python(code);
  expect(sources(await exported(agent))).toEqual([...kept, last]);
});

test('it is masked, and names its inputs and what only pymcp has', async () => {
  const policy = {
    network: { pass_env: ['PASSED'] },
    secrets: { API_KEY: { from_env: 'KEY', hosts: ['api.example'] } },
  };
  const agent = await serve({ PASSED: 'a-passed-value', KEY: 'a-key-12345' }, policy);
  await fetch(`${(await agent.must('request_upload')).url}in.csv`, { method: 'PUT', body: 'a,b\n' });
  await agent.value('import os\nos.environ["API_KEY"]; print(os.environ["PASSED"], given)', {
    globals: { given: 'a-passed-value' },
  });
  const notebook = await exported(agent);
  // A result would mask it again, so the file is asked.
  expect(await agent.value(`os.environ["PASSED"] in open("${notebook.path}").read()`)).toBe(false);
  expect(notebook.intro).toMatch(/`in.csv` \(4 bytes\)[^]*`API_KEY`, `PASSED`/);
  expect(notebook.notices.join()).toContain('`API_KEY`');
  expect(sources(notebook)).toHaveLength(2);
});

test('list_sessions says what each was last doing, after a restart too', async () => {
  const installation = new Installation();
  const first = await installation.start();
  await first.agent.in('taxes').value('import json\ntotal = 7; open("vat.txt", "w").close()');
  await first.agent.in('taxes').must('list_directory');
  const summary = 'execute_python: total = 7; open("vat.txt", "w").close() (wrote vat.txt)';
  expect((await first.agent.must('list_sessions')).sessions).toMatchObject([{ summary }]);
  await first.agent.client.close();
  await first.ended;
  expect((await (await installation.serve()).must('list_sessions')).sessions).toMatchObject([
    { state: 'stopped', summary },
  ]);
});
