// @module-tag slow
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { ANALYST } from '../../bench/work/workloads.ts';
import type { Agent, Fields } from '../support/agent.ts';
import { serve } from '../support/installation.ts';

let server: Agent;
let jupyter: Agent;
beforeAll(async () => {
  server = await serve({ PYMCP_POLICY: 'trusted' });
  jupyter = server.in('jupyter');
  await jupyter.must('install_packages', { packages: ['nbclient', 'nbformat', 'ipykernel'], confirm: true });
  await jupyter.write('rerun.py', readFileSync(new URL('rerun.py', import.meta.url)));
});

/** Takes the notebook to another session, as to a colleague, and runs it there in Jupyter's own kernel. */
async function rerun(agent: Agent): Promise<Fields> {
  const { path, notices } = await agent.must('export_notebook');
  const { content } = await agent.must('read_file', { path, encoding: 'base64', max_bytes: 400_000 });
  await jupyter.write('given.ipynb', Buffer.from(content, 'base64'));
  const code = `import json, rerun\njson.dump(rerun.rerun('given.ipynb'), open('found.json', 'w'))`;
  await jupyter.must('execute_python', { code, mode: 'subprocess' });
  const found = JSON.parse((await jupyter.must('read_file', { path: 'found.json', max_bytes: 400_000 })).content);
  expect(found.again).toEqual(found.stored);
  return { ...found, notices };
}

test("the benchmark's analyst gets the same from nbclient", { tags: ['smoke'] }, async () => {
  const agent = server.in('analyst');
  for (const code of [ANALYST.setup, ...ANALYST.calls, 'sales.units.hist();']) await agent.value(code);
  const { stored, notices } = await rerun(agent);
  expect([stored.length, stored[2].text, stored.at(-1).pictures, notices]).toEqual([14, '(300000, 5)\n', 1, undefined]);
});

const CELLS = [
  'n = n * 3 + 1; print(n)',
  'log.append(n); log',
  'random.random()',
  'alias.append("aliased"); raise ValueError("late")',
  'print(undefined_name)',
  'n += 5\nint("x")\nn += 1000',
  'random.random(); 1 / 0',
  'with open("a.txt", "a") as file: file.write(f"{n}\\n")',
  'open("b.txt", "w").write(str(log)); n -= 2',
  'print({path.name: path.read_text() for path in sorted(pathlib.Path().glob("*.txt"))})',
];
const START = 'import pathlib, random\nrandom.seed(1); n = 1; log = []; alias = log';
const step = fc.oneof(
  { weight: 8, arbitrary: fc.constantFrom(...CELLS) },
  {
    weight: 5,
    arbitrary: fc.constantFrom('dry', 'write', 'delete', 'globals', 'undo', 'rewind', 'resume', 'fork', 'reset'),
  },
);
const sessions = fc.sample(fc.noBias(fc.array(step, { minLength: 25, maxLength: 25 })), {
  numRuns: Number(process.env.RUNS ?? 6),
  seed: Number(process.env.SEED ?? 34),
});

test.each(sessions.map((steps, at) => ({ steps, at })))(
  'a random session with undos and resumes does too ($at)',
  async ({ steps, at }) => {
    let agent = server.in(`random-${at}`);
    await agent.value(START);
    await agent.value('n');
    for (const [index, next] of steps.entries()) {
      if (next === 'dry') await agent.python('n = -1; open("a.txt", "w").close()', { dry_run: true });
      else if (next === 'write')
        await agent.must('write_file', {
          path: 'b.txt',
          content: `tool ${index}\n`,
          append: index % 2 === 0,
          confirm: true,
        });
      else if (next === 'delete') await agent.call('delete_file', { path: 'a.txt', confirm: true });
      else if (next === 'globals') await agent.value('n += given', { globals: { given: index } });
      else if (next === 'undo') await agent.call('undo', { confirm: true });
      else if (next === 'rewind') {
        await agent.call('undo', { variables: true, confirm: true });
        // Calls that were saved together go back together.
        if (!(await agent.value("'log' in globals()"))) await agent.value(START);
      } else if (next === 'resume') await agent.must('reset_session', { keep_variables: true, confirm: true });
      else if (next === 'reset') await agent.must('reset_session', { confirm: true }).then(() => agent.value(START));
      else if (next === 'fork') {
        const { fork } = await agent.must('fork_session');
        await agent.must('delete_session', { confirm: true });
        agent = server.in(fork);
      } else await agent.python(next);
    }
    await agent.python('print(n, log, random.random())');
    const files = await agent.value(
      '{path.name: path.read_text() for path in sorted(__import__("pathlib").Path().glob("*.txt"))}',
    );
    const found = await rerun(agent);
    expect([found.files, found.stored.length > 2], steps.join('\n')).toEqual([files, true]);
    await agent.must('delete_session', { confirm: true });
  },
);
