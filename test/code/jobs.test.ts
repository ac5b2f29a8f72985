// @module-tag kubernetes
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { serve } from '../support/installation.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve();
});

const waitFor = (file: string) => `import os, time\nwhile not os.path.exists('${file}'): time.sleep(0.02)\n`;

test('a background job gives its output by cursor, then its result', async () => {
  const started = await agent.python(`print('one')\n${waitFor('go')}print('two')\nfit = 42\nfit`, { background: true });
  const { job_id } = started;
  expect(started.status).toBe('running');
  await expect.poll(async () => (await agent.call('get_job', { job_id })).stdout).toBe('one\n');
  const { next_cursor: cursor } = await agent.call('get_job', { job_id });

  const blocked = await agent.python('1');
  expect(blocked.error).toMatchObject({ code: 'session_busy', message: expect.stringContaining(job_id) });
  expect(await agent.value('2', { mode: 'subprocess' })).toBe(2);
  expect((await agent.must('list_sessions')).sessions).toContainEqual(
    expect.objectContaining({ name: started.session, state: 'busy' }),
  );
  await agent.write('go', '');

  const done = await agent.call('get_job', { job_id, cursor, wait_secs: 60 });
  expect(done).toMatchObject({ status: 'ok', kind: 'python', stdout: 'two\n', result: '42', changes: { created: [] } });
  expect(await agent.value('fit')).toBe(42);
});

test('a call that outlasts wait_secs goes on as a job, which can be cancelled', async () => {
  const { status, job_id } = await agent.python(`kept = 1; print('begun')\n${waitFor('never')}`, { wait_secs: 0.5 });
  expect(status).toBe('running');
  await expect.poll(async () => (await agent.call('get_job', { job_id })).stdout).toBe('begun\n');
  expect((await agent.must('cancel_job', { job_id })).job).toMatchObject({ job_id, status: 'cancelled' });
  expect(await agent.call('get_job', { job_id })).toMatchObject({ status: 'cancelled', stdout: 'begun\n' });
  expect(await agent.value('kept')).toBe(1);
});

test('jobs are listed newest first, in pages', async () => {
  const own = agent.in('listed');
  const ids = [];
  for (const code of ['1', '1/0']) {
    const { job_id } = await own.python(`import time; time.sleep(0.2); ${code}`, { background: true });
    await own.call('get_job', { job_id, wait_secs: 60 });
    ids.push(job_id);
  }
  const first = await own.must('list_jobs', { limit: 1 });
  const second = await own.must('list_jobs', { limit: 1, cursor: first.next_cursor });
  expect([...first.jobs, ...second.jobs]).toMatchObject([
    { job_id: ids[1], status: 'raised' },
    { job_id: ids[0], status: 'ok' },
  ]);
  expect(second).not.toHaveProperty('next_cursor');
  expect((await agent.must('list_jobs', { session: 'another' })).jobs).toEqual([]);
  expect((await agent.call('get_job', { job_id: 'job-0' })).error.code).toBe('unknown_job');
});

test('progress notifications carry live output', async () => {
  let heard = '';
  const call = agent.python(
    `print('live')\n${waitFor('heard')}`,
    {},
    { onprogress: ({ message }) => (heard += message) },
  );
  await expect.poll(() => heard).toContain('live\n');
  await agent.write('heard', '');
  expect(await call).toMatchObject({ status: 'ok', stdout: 'live\n' });
});
