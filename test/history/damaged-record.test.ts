import { expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { consoleApi, desktopConsole } from '../support/console.ts';
import { inVolume, volumesOf } from '../support/engine.ts';
import { type Env, Installation, NO_POOL } from '../support/installation.ts';

const FILES = "{name: open(name).read() for name in sorted(__import__('glob').glob('*.txt'))}";
const SECRET = 'hunter2-0123456789';

/** A stopped session with three checkpoints, after that shell has run in its volume. */
async function after(shell: string, env: Env = {}): Promise<Agent> {
  const installation = new Installation({ ...NO_POOL, ...env });
  const agent = (await installation.serve()).in('work');
  await agent.write('a.txt', 'first');
  await agent.write('a.txt', 'second');
  await agent.value(`x = 7; open('b.txt', 'w').write('other'); print('printed ' + 'words', '${SECRET}')`);
  await agent.client.close();
  await inVolume((await volumesOf(installation.id))[0]?.Name ?? '', shell);
  return (await installation.serve()).in('work');
}

test.each([
  ['emptied', ': > history/record'],
  ['zeroed', 'dd if=/dev/zero of=history/record bs=4096 count=3 conv=notrunc'],
])('with its record %s, a session keeps its files and variables, and undo cannot empty it', async (_, shell) => {
  const agent = await after(shell);
  const first = await agent.python(`x, ${FILES}`);
  expect(first.result_json).toEqual([7, { 'a.txt': 'second', 'b.txt': 'other' }]);
  expect(first.notices.filter((notice: string) => notice.includes('history was lost'))).toHaveLength(1);
  for (const checkpoint of [undefined, 1, 4])
    expect((await agent.call('undo', { checkpoint, confirm: true })).status).toBe('failed');
  await agent.must('delete_file', { path: 'a.txt', confirm: true });
  expect((await agent.must('undo', { confirm: true })).notices).toEqual(['Variables were not rewound.']);
  expect(await agent.read('a.txt')).toBe('second');
});

test('an emptied claim and torn copies cost nothing, and an emptied file is offered back', async () => {
  const torn = 'history/chunks/$(printf other | sha256sum | cut -c1-64)';
  const agent = await after(`: > claim.json; : > workspace/a.txt; test -f ${torn}; : > ${torn}`);
  const { notices, changes } = await agent.python('x');
  expect(changes.modified).toEqual([]);
  const [, checkpoint] = /emptied.*a\.txt.*`checkpoint: (\d+)`/.exec(notices.join(' ')) ?? [];
  await agent.must('delete_file', { path: 'b.txt', confirm: true });
  await agent.must('undo', { checkpoint: Number(checkpoint), confirm: true });
  expect(await agent.value(FILES)).toEqual({ 'a.txt': 'second', 'b.txt': 'other' });
});

test('the volume has output but no passed variable, and with keep_variables off neither code nor output', async () => {
  const has = (words: string) => `grep -rqF '${words}' history`;
  await after(`${has('printed words')}; if ${has(SECRET)}; then exit 1; fi`, { PYMCP_PASS_ENV: 'KEY', KEY: SECRET });
  const agent = await after(`if ${has('printed')}; then exit 1; fi`, { PYMCP_KEEP_VARIABLES: 'false' });
  await agent.must('undo', { checkpoint: 2, confirm: true });
  expect(await agent.value(FILES)).toEqual({ 'a.txt': 'first' });
});

test('a look in the console takes no session from the agent, and a deleted session leaves no calls behind', async () => {
  const installation = new Installation(NO_POOL);
  const serve = () => installation.serve({ args: ['--session', 'work'] });
  const yesterday = await serve();
  await yesterday.write('a.txt', 'first');
  await yesterday.write('a.txt', 'second');
  await yesterday.client.close();

  const { origin, hash } = new URL(await desktopConsole(installation));
  const person = await consoleApi(origin, { key: hash.slice('#key='.length) });
  const tools = async (path: string, body?: object) => (await person(path, body)).items.map(({ tool }: Fields) => tool);
  await person('sessions/work/undo', { checkpoint: 2, variables: false, dry_run: false });
  expect(await tools('sessions/work/calls', {})).toEqual(['undo', 'write_file', 'write_file']);

  const agent = await serve();
  expect(await agent.must('read_file', { path: 'a.txt' })).toMatchObject({
    session: 'work',
    content: 'first',
    notices: expect.arrayContaining([
      'In the console, the user took the session back to before checkpoint 2. That changed a.txt.',
    ]),
  });
  await agent.must('delete_session', { session: 'work', confirm: true });
  await agent.value('1');
  expect([await tools('timeline/work'), await tools('sessions/work/calls', {})]).toEqual([
    ['execute_python'],
    ['execute_python'],
  ]);
});

test("the agent waits for a person's own command, and stays in its session", async () => {
  const installation = new Installation(NO_POOL);
  const code = "import time; print('begun', flush=True); time.sleep(3); open('made.txt', 'w').write('by hand')";
  const command = installation.spawn(['exec', '--session', 'work', code]);
  await new Promise((resolve) => command.stdout.once('data', resolve));
  const agent = await installation.serve({ args: ['--session', 'work'] });
  expect(await agent.must('read_file', { path: 'made.txt' })).toMatchObject({
    session: 'work',
    content: 'by hand',
    notices: expect.arrayContaining(['The user ran a program of their own in this session.']),
  });
});
