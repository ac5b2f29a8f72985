import { expect, test } from 'vitest';
import { Installation, serve } from '../support/installation.ts';

const CHANGED = { status: 'needs_confirmation', preview: expect.stringContaining('not what its last preview showed') };

test.each(['default', 'trusted'])(
  'under %s, a plan that has changed since its preview gets a new one',
  async (preset) => {
    const agent = await serve({ PYMCP_POLICY: preset });
    await agent.write('old/a', 'a');
    for (const [tool, args] of [
      ['delete_file', { path: 'old', recursive: true }],
      ['undo', {}],
      ['undo', { checkpoint: 1 }],
      ['delete_session', { session: (await agent.must('list_sessions')).sessions[0].name }],
    ] as const) {
      await agent.must(tool, { ...args, dry_run: true });
      await agent.write('old/unseen', tool);
      expect(await agent.call(tool, { ...args, confirm: true })).toMatchObject(CHANGED);
      expect(await agent.read('old/unseen')).toBe(tool);
      await agent.must(tool, { ...args, confirm: true });
    }
  },
);

test('a refusal for want of `confirm` is a preview too, and it holds across a restart', async () => {
  const installation = new Installation();
  const { agent, ended } = await installation.start();
  await agent.write('old/a', 'a');
  expect((await agent.call('delete_file', { path: 'old', recursive: true })).status).toBe('needs_confirmation');
  await agent.write('same', 's');
  await agent.must('delete_file', { path: 'same', dry_run: true });
  await agent.write('old/b', 'b');
  await agent.client.close();
  await ended;
  const next = await installation.serve();
  expect(await next.call('delete_file', { path: './old/', recursive: true, confirm: true })).toMatchObject(CHANGED);
  await next.must('delete_file', { path: 'same', confirm: true });
});

test('a preview that is cut says how to see the rest, and that works', async () => {
  const agent = await serve();
  const make = "import os; os.mkdir('d')\nfor n in range(150): open(f'd/{n:03}', 'w').write('x')";
  expect((await agent.python(make, { dry_run: true })).notices).toEqual([expect.stringContaining('preview is cut')]);
  await agent.value(make);
  expect((await agent.must('delete_file', { path: 'd', recursive: true, dry_run: true })).preview).toMatch(
    /131 more.*list_directory/,
  );
  expect((await agent.must('undo', { dry_run: true })).preview).toContain('`offset: 100`');
  const { deleted } = (await agent.must('undo', { dry_run: true, offset: 100 })).changes;
  expect([deleted.length, deleted[0]]).toEqual([50, 'd/100']);
});

test('the model is told when it leaves out the session that it made, or mistypes it', async () => {
  const agent = await serve();
  expect((await agent.python('1')).notices).toBeUndefined();
  const { session } = await agent.python('x = 1', { session: 'new' });
  expect((await agent.python('1')).notices).toEqual([expect.stringMatching(`default session.*${session}`)]);
  const typo = session.slice(0, -1);
  expect((await agent.call('delete_session', { session: typo })).error.message).toContain(`Did you mean "${session}"?`);
  expect((await agent.python('x', { session: typo })).notices).toEqual([
    expect.stringContaining(`Did you mean "${session}"?`),
  ]);
});
