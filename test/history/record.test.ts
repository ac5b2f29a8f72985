// @module-tag kubernetes
import { once } from 'node:events';
import { expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { consoleAs } from '../support/console.ts';
import { HttpServer, tokensOf } from '../support/http.ts';
import { Installation, NO_POOL } from '../support/installation.ts';

const COUNTING = 'import time\nfor n in range(9999): print(n, flush=True); time.sleep(0.05)';
const SECRET = 'hunter2-0123456789';

async function counting(agent: Agent): Promise<string> {
  const { job_id } = await agent.python(COUNTING, { background: true, timeout_secs: 600 });
  await expect.poll(async () => (await agent.call('get_job', { job_id })).stdout).toMatch(/^50$/m);
  return job_id;
}

test('calls are numbered in one sequence, and jobs outlast a server that is closed or killed', async () => {
  const installation = new Installation(NO_POOL);
  const first = (await installation.serve()).in('work');
  for (const code of ['x = 1', "open('a', 'w').write('a')", 'x']) await first.value(code);
  const { executions } = await first.must('inspect_session', { include: ['executions'] });
  expect(executions.map(({ checkpoint }: Fields) => checkpoint)).toEqual([3, 2, 1]);
  const done = await first.python("import time; time.sleep(1); print('out'); 6 * 7", { background: true });
  await first.must('get_job', { job_id: done.job_id, wait_secs: 45 });
  const closed = await counting(first);
  await first.client.close();

  const second = await installation.start();
  const killed = await counting(second.agent.in('work'));
  process.kill(second.pid, 'SIGKILL');
  await second.ended;

  const third = await installation.serve();
  const fates = async () => (await third.must('list_jobs')).jobs.map((job: Fields) => [job.job_id, job.status]);
  await expect.poll(fates).toEqual([
    [killed, 'failed'],
    [closed, 'cancelled'],
    [done.job_id, 'ok'],
  ]);
  const counted = { session: 'work', stdout: expect.stringMatching(/^0\n1\n2\n/) };
  expect(await third.call('get_job', { job_id: killed })).toMatchObject({ status: 'failed', ...counted });
  expect(await third.call('get_job', { job_id: closed })).toMatchObject({ status: 'cancelled', ...counted });
  expect(await third.must('get_job', { job_id: done.job_id })).toMatchObject({
    stdout: 'out\n',
    result: '42',
    notices: expect.arrayContaining([expect.stringContaining('`result_json` was not kept')]),
  });
  expect((await third.must('cancel_job', { job_id: killed })).notices).toEqual(['The job had already ended.']);
  await third.must('delete_session', { session: 'work', confirm: true });
  expect((await third.call('get_job', { job_id: closed })).error.code).toBe('unknown_job');
});

test("after a restart the console has the calls as they were, masked, and nobody has another's job", async () => {
  const env = { ...NO_POOL, PYMCP_TOKENS: tokensOf('ann', 'bob'), KEY: SECRET };
  const installation = new Installation(env, { principals: { ann: { pass_env: ['KEY'] } } });
  const server = await HttpServer.start(installation);
  const ann = (await server.connect('ann')).in('work');
  await ann.value(`import os; print(os.environ['KEY']); open('a.txt', 'w').write('one\\n'); '${SECRET}'`);
  await ann.must('edit_file', { path: 'a.txt', old_text: 'one', new_text: 'two' });
  await ann.python('1 / 0');
  await ann.python("os.remove('a.txt')", { dry_run: true });
  const job_id = await counting(ann);
  await ann.must('cancel_job', { job_id });
  const shown = (items: Fields[]) =>
    items.map(({ id, tool, status, code, stdout, result, problem, diffs, dry_run, changes }) => ({
      call: { id, tool, status, code, stdout, result, problem, diffs, dry_run },
      changed: tool === 'edit_file' ? [] : ['created', 'deleted'].flatMap((kind) => changes?.[kind] ?? []),
    }));
  const live = shown((await (await consoleAs(installation, 'ann'))('timeline/work')).items);
  expect(live.map(({ call }) => call.status)).toEqual(['cancelled', 'ok', 'raised', 'ok', 'ok']);
  server.process.kill();
  await once(server.process, 'exit');

  const again = await HttpServer.start(installation);
  const stored = await (await consoleAs(installation, 'ann'))('sessions/work/calls', {});
  expect(shown(stored.items)).toEqual(live);
  expect(stored.text).not.toContain(SECRET);
  const bob = await again.connect('bob');
  expect([(await bob.must('list_jobs')).jobs, (await bob.call('get_job', { job_id })).error.code]).toEqual([
    [],
    'unknown_job',
  ]);
});

test('the agent is told once what a person did, by whichever server it comes back to', async () => {
  const installation = new Installation(NO_POOL);
  const inNewServer = async (code: string): Promise<string> => {
    const agent = (await installation.serve()).in('work');
    return (await agent.python(code).finally(() => agent.client.close())).notices?.join(' ') ?? '';
  };
  const agent = (await installation.serve()).in('work');
  await agent.value('1');
  await installation.pymcp(['sessions', 'stop', 'work']);
  await installation.pymcp(['cp', import.meta.filename, 'work:given.txt']);
  expect(await inNewServer('1')).toMatch(/The user stopped this session.*The user has uploaded given\.txt/);
  expect(await inNewServer('1')).not.toContain('The user');
  await installation.pymcp(['backup', 'saved']);
  await installation.pymcp(['restore', 'saved', '--overwrite']);
  expect(await inNewServer('1')).toContain('The user restored the session work from a backup');
  await installation.pymcp(['sessions', 'delete', 'work']);
  expect((await agent.python('1')).notices.join(' ')).toMatch(/The user deleted the session work.*new, empty/);
  expect((await agent.python('1')).notices).toBeUndefined();
});
