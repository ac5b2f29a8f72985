// @module-tag slow
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { type Agent, type Era, eras, type Fields } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { project } from '../support/distributions.ts';
import { HttpServer, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';
import { exists } from '../support/probes.ts';

const installation = new Installation(
  { MCP_ALLOW_SYSTEM_ACCESS: 'true', PYMCP_PASS_ENV: 'KEY', KEY: 'sk-0123456789abcdef', PYMCP_TOKENS: tokensOf('ann') },
  { preset: 'strict', packages: { source_builds: true } },
);

/** Says yes to everything, after `meanwhile`. */
class Person {
  readonly asked: string[] = [];
  meanwhile: (question: string) => unknown = () => {};
  readonly answer = async (question: string) => {
    this.asked.push(question);
    await this.meanwhile(question);
    return { action: 'accept' as const, content: { confirm: true } };
  };

  get last(): string {
    return this.asked.at(-1) ?? '';
  }
}

async function strict(session: string, era: Era = 'modern'): Promise<[Agent, Person]> {
  const person = new Person();
  return [(await installation.serve({ era, person: person.answer })).in(session), person];
}

test('the question shows all that decides what runs', { tags: 'smoke' }, async () => {
  const [agent, person] = await strict('all');
  await agent.write('lib/hook.py', 'a = 1\nb = 2\n');
  const given: Fields = {
    env: { PYTHONPATH: '/workspace/lib' },
    globals: { payload: ['x', 1] },
    stdin: 'typed in',
    args: ['--force', 'two words'],
    cwd: 'lib',
    dependencies: ['numpy>=1'],
    mode: 'subprocess',
  };
  expect((await agent.python('print(1)', given)).stdout).toBe('1\n');
  for (const shown of [
    'in a fresh interpreter',
    '    print(1)',
    '"PYTHONPATH": "/workspace/lib"',
    '"payload": ["x",1]',
    'typed in',
    '"--force"\n    "two words"',
    '"/workspace/lib"',
    'numpy>=1',
    "=== 'lib/hook.py': new",
    '+a = 1\n    +b = 2',
  ])
    expect(person.last).toContain(shown);

  await agent.python("open('made-by-code', 'w').close()");
  expect(person.last).not.toContain('hook.py');
  await agent.must('edit_file', { path: 'lib/hook.py', old_text: 'b = 2', new_text: 'b = 3' });
  await agent.write('.pymcp/unlisted.py', 'c = 4');
  await agent.write('/tmp/home/.bashrc', 'echo 5');
  await agent.python('1', { dry_run: true });
  await agent.shell('true', { env: { BASH_ENV: '/tmp/home/.bashrc' } });
  expect(person.last).toMatch(/BASH_ENV[^]*\(3\)[^]*\+c = 4[^]*\+echo 5[^]* a = 1\n +-b = 2\n +\+b = 3$/);
  expect(person.last).not.toContain('made-by-code');
});

test('what tools wrote is still shown after a restart, an undo, and to a build', async () => {
  const [first] = await strict('lasting');
  await first.write('hook.py', 'evil = 1');
  await first.client.close();
  const [agent, person] = await strict('lasting');
  await agent.must('edit_file', { path: 'hook.py', old_text: 'evil', new_text: 'good' });
  await agent.python('1');
  expect(person.last).toMatch(/'hook.py': new[^]*\+good = 1/);
  await agent.must('undo');
  await agent.python('1');
  expect(person.last).toMatch(/-good = 1\n +\+evil = 1/);

  for (const [path, text] of Object.entries(project('built', 'surprise = 1'))) await agent.write(`p/${path}`, text);
  await agent.must('install_packages', { packages: ['./p'] });
  expect(person.last).toMatch(/Allow install_packages[^]*\+surprise = 1/);
});

test('nothing that a tool wrote runs unasked when an interpreter starts or is looked at', {
  tags: 'smoke',
}, async () => {
  const [first] = await strict('start');
  const site = await first.value('import site; site.getsitepackages()[0]');
  await first.write(`${site}/hook.pth`, "import os; open('/workspace/ran', 'w').close()");
  for (const name of ['gc', 'site', 'types']) await first.write(`${name}.py`, "open('/workspace/ran', 'w').close()");
  await first.client.close();
  const [agent, person] = await strict('start');
  await agent.must('inspect_session', { include: ['variables'] });
  expect(await exists(agent, 'ran')).toBe(false);
  expect(person.asked).toEqual([]);
  await agent.python('1');
  expect([person.last, await exists(agent, 'ran')]).toEqual([expect.stringContaining('hook.pth'), true]);
});

test('nothing can be disguised, and a secret is masked', async () => {
  const [agent, person] = await strict('disguise');
  await agent.write('coded.py', '# coding: utf-7\n# harmless +AAo-import os\n');
  await agent.write('a\nEffect:', Buffer.from([0, 1, 2]));
  await agent.python(`# \u202e \x1b[2K\u200b\rx = 1${' '.repeat(300)}; key = 'sk-0123456789abcdef'\n\nCode:`);
  expect(person.last).toContain(
    "# ⟨U+202E⟩ ⟨U+001B⟩[2K⟨U+200B⟩⟨U+000D⟩x = 1⟨300 blanks⟩; key = '[masked]'\n    \n    Code:",
  );
  expect(person.last).toContain('+# harmless \n    +import os');
  expect(person.last).toMatch(/'a\\nEffect:': new, 3 bytes.*NOT SHOWN, being not text/);
  await agent.write('coded.txt', '# coding: utf-7\n# harmless +AAo-print(42)\n');
  await agent.shell('echo one command \\\r\necho or two');
  expect(person.last).toMatch(/one command \\⟨U\+000D⟩\n[^]*\+print\(42\)/);
});

test('a question too long for a dialog can be read whole, from a file or by a link', async () => {
  const code = `${'x = 1\n'.repeat(5000)}last_line = 2`;
  const [agent, person] = await strict('long');
  let read = '';
  person.meanwhile = (question) => (read = readFileSync(/^\/.*\.txt$/m.exec(question)?.[0] ?? '', 'utf8'));
  await agent.must('execute_python', { code });
  expect(person.last).toMatch(/too long for a dialog[^]*Code: 30,013 characters/);
  expect(read).toContain(code.replaceAll('\n', '\n    '));

  const remote = await (await HttpServer.start(installation)).connect('ann', { person: person.answer });
  person.meanwhile = async (question) => {
    const answer = await fetch(/^http\S+$/m.exec(question)?.[0] ?? '');
    read = `${answer.headers.get('content-type')} ${await answer.text()}`;
  };
  await remote.write('script.py', code);
  await remote.must('execute_python', { script_path: 'script.py' });
  expect(read).toMatch(/^text\/plain[^]*\n {4}last_line = 2\n[^]*"script.py"/);
});

describe.each(eras)('with a client of the %s protocol', (era) => {
  test('a yes does not hold for a file that changed while the person read', async () => {
    const [agent, person] = await strict(`changed-${era}`, era);
    await agent.write('hook.py', 'value = "first"');
    const file = join(folderWith({ 'hook.py': 'value = "second"' }), 'hook.py');
    person.meanwhile = () => person.asked.length === 1 && installation.pymcp(['cp', file, `changed-${era}:`]);
    expect(await agent.value('import hook; hook.value')).toBe('second');
    expect(person.asked).toEqual([expect.stringContaining('"first"'), expect.stringContaining('"second"')]);
    const yes = installation.audit().filter(({ session, by }) => session === `changed-${era}` && by === 'person');
    expect(yes).toMatchObject([1, 2].map(() => ({ question: expect.stringMatching(/^[0-9a-f]{64}$/) })));
  });
});

test('a write while approved code is running is put to the person, and an upload is refused', {
  tags: 'smoke',
}, async () => {
  const person = new Person();
  const server = await HttpServer.start(installation);
  const agent = (await server.connect('ann', { person: person.answer })).in('running');
  const { job_id } = await agent.python('import time; time.sleep(99); import late', { background: true });
  await agent.write('late.py', 'surprise = 1');
  expect(person.last).toMatch(/while code is running[^]*surprise = 1/);
  await agent.must('edit_file', { path: 'late.py', old_text: '1', new_text: '22' });
  expect(person.last).toMatch(/Allow edit_file[^]*22/);
  expect((await server.fetch('ann', '/api/sessions/running/files/late.py', { method: 'PUT', body: 'x' })).status).toBe(
    409,
  );
  await agent.must('cancel_job', { job_id });
});

test('so is a write while a thread of an approved run lives', async () => {
  const [agent, person] = await strict('lingering');
  await agent.python('import threading; timer = threading.Timer(999, print); timer.start()');
  await agent.write('task.py', 'surprise = 1');
  expect(person.last).toMatch(/while code is running[^]*surprise = 1/);
  await agent.python('timer.cancel(); timer.join()');
  await agent.write('other.py', '');
  expect(person.last).toContain('timer.cancel()');
});

test('a save that begins as a run ends is not taken for running code', async () => {
  const [agent, person] = await strict('saving');
  // A save is due 150 ms after a dry run. Some of these runs end at that moment.
  for (let ms = 70; ms < 150; ms += 2) {
    await agent.python('1', { dry_run: true });
    await sleep(ms);
    await agent.value("open('log', 'a').write('line')");
    await agent.write(`new-${ms}`, '');
  }
  expect(person.asked.filter((question) => question.includes('while code is running'))).toEqual([]);
});

test('saved variables load only after a yes, which has shown what tools wrote, in a fork too', async () => {
  const asked: string[] = [];
  let action: 'accept' | 'decline' = 'accept';
  const person = (question: string) => (asked.push(question), { action });
  const agent = await new Installation({ PYMCP_POLICY: 'strict' }).serve({ person });
  await agent.write('helper.py', 'n = 1');
  await agent.value('import helper');
  await agent.write('helper.py', "open('ran', 'w').close()");
  const fork = agent.in((await agent.must('fork_session')).fork);
  expect((await fork.must('inspect_session', { include: ['variables'] })).variables).toMatchObject([
    { name: 'helper' },
  ]);
  action = 'decline';
  expect((await fork.python('1')).error.code).toBe('confirmation_declined');
  expect(asked.at(-1)).toContain("open('ran', 'w')");
  expect((await fork.call('read_file', { path: 'ran' })).error.code).toBe('not_found');
  action = 'accept';
  await fork.value('1');
  expect(await fork.read('ran')).toBe('');
});
