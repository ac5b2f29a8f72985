// @module-tag slow
import { expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { wheel } from '../support/distributions.ts';
import { containersOf, havePreloaded, volumesOf } from '../support/engine.ts';
import { TestIndex } from '../support/index-server.ts';
import { Installation, NO_POOL, serve } from '../support/installation.ts';

const states = async (agent: Agent) =>
  Object.fromEntries((await agent.must('list_sessions')).sessions.map(({ name, state }: Fields) => [name, state]));
const SLEEP = 'import time; time.sleep(99)';

test('a client finds its files and variables again after a restart, and another client does not', {
  tags: 'smoke',
}, async () => {
  const installation = new Installation();
  const first = await installation.serve({ name: 'editor' });
  const { session } = await first.python("x = 1; open('f', 'w').write('kept')");
  await first.client.close();
  const next = await (await installation.serve({ name: 'editor' })).python("['x' in globals(), open('f').read()]");
  expect(next).toMatchObject({ session, result_json: [true, 'kept'], state_lost: true });
  expect(await (await installation.serve({ name: 'chat' })).value("import os; os.listdir('.')")).toEqual([]);
  expect((await (await installation.serve({ args: ['--session', 'named'] })).python('1')).session).toBe('named');
});

test('inspect_session, reset_session and delete_session do what they say', async () => {
  const installation = new Installation({ ...NO_POOL, PYMCP_MEMORY_MB: '300' });
  const all = await installation.serve();
  const agent = all.in(
    (await all.python("import os; rows = [1, 2]; os.mkdir('d'); os.chdir('d')", { session: 'new' })).session,
  );
  expect(await agent.must('inspect_session', { include: ['variables', 'packages'] })).toMatchObject({
    working_directory: '/workspace/d',
    limits: { memory_mb: 300 },
    variables: [{ name: 'os' }, { name: 'rows', type: 'list', summary: 'length 2' }],
    packages: expect.arrayContaining([expect.objectContaining({ name: 'pandas', in_image: true })]),
  });
  expect((await agent.must('reset_session', { confirm: true })).variables).toEqual(['os', 'rows']);
  expect(await agent.value("import os; ['rows' in globals(), os.listdir('.')]")).toEqual([false, ['d']]);
  expect((await agent.must('delete_session', { confirm: true })).removed).toEqual([
    'container',
    'workspace',
    'history',
  ]);
  expect([await containersOf(installation.id), await volumesOf(installation.id), await states(all)]).toEqual([
    [],
    [],
    {},
  ]);
  expect((await agent.call('delete_session', { confirm: true })).error.code).toBe('unknown_session');
});

test('an ephemeral run sees no session, and leaves no container, volume or record', { tags: 'smoke' }, async () => {
  const installation = new Installation(NO_POOL);
  const agent = await installation.serve();
  const result = await agent.python("import os; open('f', 'w'); os.listdir('.')", { ephemeral: true });
  expect(result.result_json).toEqual(['f']);
  expect(result).not.toHaveProperty('session');
  await expect
    .poll(async () => [await containersOf(installation.id), await volumesOf(installation.id)])
    .toEqual([[], []]);
  expect(await states(agent)).toEqual({});
});

test('an ephemeral script from the pool ends as python does, with its unclosed files written', async () => {
  const installation = new Installation();
  const agent = await installation.serve();
  await agent.must('list_sessions');
  await expect.poll(() => containersOf(installation.id)).toHaveLength(1);
  const code = "def cycle(): pass\nunclosed = open(1, 'w', closefd=False)\nunclosed.write('written')\npass";
  expect((await agent.python(code, { ephemeral: true, mode: 'subprocess' })).stdout).toBe('written');
});

test('an idle container goes and its workspace stays, but not while a job runs', { tags: 'smoke' }, async () => {
  const agent = await serve({ PYMCP_IDLE_SECS: '1' });
  await agent.python(SLEEP, { session: 'working', background: true });
  await agent.in('resting').write('f', 'kept');
  await expect.poll(() => states(agent)).toEqual({ working: 'busy', resting: 'stopped' });
  expect(await agent.in('resting').must('read_file', { path: 'f' })).toMatchObject({
    content: 'kept',
    notices: [expect.stringContaining('was restarted')],
  });
});

test('an unused workspace goes after the retention time that it was last used with, and the audit log says so', async () => {
  const installation = new Installation({ ...NO_POOL, PYMCP_IDLE_SECS: '1' });
  const patient = await installation.start();
  for (const session of ['kept', 'reused']) await patient.agent.in(session).write('f', 'x');
  await patient.agent.client.close();
  await patient.ended;
  const env = { PYMCP_RETENTION_DAYS: '0.00002' };
  expect((await installation.pymcp(['cp', 'kept:f', 'copy'], { env })).code).toBe(0);
  const agent = await installation.serve({ env });
  for (const session of ['reused', 'brief']) await agent.in(session).write('g', 'x');
  await expect
    .poll(async () => [(await volumesOf(installation.id)).length, await states(agent)])
    .toEqual([1, { kept: 'stopped' }]);
  expect(Date.parse((await agent.must('list_sessions')).sessions[0].expires)).toBeGreaterThan(
    Date.now() + 29 * 86_400_000,
  );
  const expired = installation.audit().flatMap(({ event, session }) => (event === 'expiry' ? [session as string] : []));
  expect(expired.sort()).toEqual(['brief', 'reused']);
});

test('at the cap the longest idle gives way; when all are busy, calls queue and are then refused', async () => {
  const agent = await serve({ PYMCP_MAX_SESSIONS: '2' }, { sessions: { queue: 1, queue_secs: 60 } });
  for (const session of ['a', 'b', 'a', 'c']) await agent.value('1', { session });
  expect(await states(agent)).toEqual({ a: 'idle', b: 'stopped', c: 'idle' });
  const { job_id } = await agent.python(SLEEP, { session: 'a', background: true });
  await agent.python(SLEEP, { session: 'c', background: true });
  const calls = ['d', 'e'].map((session) => agent.python('1', { session }));
  expect((await Promise.race(calls)).error).toMatchObject({ code: 'at_capacity', retryable: true });
  await agent.must('cancel_job', { job_id });
  expect((await Promise.all(calls)).filter(({ status }) => status === 'ok')).toHaveLength(1);
});

test('a session from the pool shows nothing of the work done ahead, or of another session', async () => {
  const index = await TestIndex.start([wheel('pandas', '99.0')]);
  const installation = new Installation({ PYMCP_POOL_SIZE: '2', PYMCP_PRELOAD: '', PYMCP_INDEX_URL: index.url });
  const agent = await installation.serve();
  await agent.must('list_sessions');
  await expect.poll(() => containersOf(installation.id)).toHaveLength(2);
  const pooled = await containersOf(installation.id);
  await expect.poll(() => havePreloaded(pooled), { timeout: 120_000, interval: 1000 }).toEqual([true, true]);
  const code = `
seen = [name for name in dir() if name[0] != '_']
import os, sys
seen += [name for name in ('numpy', 'pandas') if name in sys.modules] + os.listdir('.') + [n for n in os.listdir('/tmp') if n != 'home']
import numpy, random; open('/tmp/used', 'w'); open('used', 'w')
[seen, random.random(), numpy.random.rand()]`;
  // A first cell that names no library would get the plain interpreter.
  const first = await agent.in('a').python('1/0 + numpy');
  expect(first).toMatchObject({
    stdout: '',
    state_lost: false,
    exception: { traceback: expect.stringContaining('<cell 1>') },
  });
  const [a, b] = [await agent.in('a').value(code), await agent.in('b').value(code)];
  expect([a[0], b[0]]).toEqual([[], []]);
  for (const session of ['a', 'b'])
    expect(await agent.in(session).value("'ft2font' in open('/proc/self/maps').read()")).toBe(true);
  expect(new Set([a[1], a[2], b[1], b[2]]).size).toBe(4);
  const { job_id } = await agent.in('a').python('import time; time.sleep(500)', { background: true });
  await agent.in('a').must('install_packages', { packages: ['pandas==99.0'], confirm: true });
  await agent.in('a').must('cancel_job', { job_id });
  expect(await agent.in('a').value('import pandas; pandas.VERSION')).toBe('99.0');
  expect(
    await agent.in('b').value('import pandas, matplotlib.pyplot as plt; pandas.Series([1]).plot().has_data()'),
  ).toBe(true);
});

test('a session that has gone idle is free for another server', async () => {
  const installation = new Installation({ PYMCP_IDLE_SECS: '2' });
  const [first, second] = [(await installation.serve()).in('s'), (await installation.serve()).in('s')];
  const { job_id } = await first.python("open('f', 'w').write('kept'); import time; time.sleep(99)", {
    background: true,
  });
  expect((await second.call('read_file', { path: 'f' })).error.code).toBe('session_held');
  await expect.poll(() => first.read('f')).toBe('kept');
  await first.must('cancel_job', { job_id });
  for (const each of [second, first]) await expect.poll(() => each.read('f')).toBe('kept');
});

test('the job of a deleted session does not say that its files are kept', async () => {
  const agent = await serve();
  const { job_id, session } = await agent.python(SLEEP, { background: true });
  await agent.must('delete_session', { session, confirm: true });
  const { status, text } = await agent.call('get_job', { job_id, wait_secs: 60 });
  expect([status, text]).toEqual(['cancelled', expect.stringContaining('deleted, with its files')]);
  expect(text).not.toContain('kept');
});
