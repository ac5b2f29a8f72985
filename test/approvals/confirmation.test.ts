import { beforeAll, describe, expect, test } from 'vitest';
import { type Agent, eras, type Fields } from '../support/agent.ts';
import { Installation, serve } from '../support/installation.ts';
import { exists, fingerprint } from '../support/probes.ts';

let agent: Agent;
beforeAll(async () => {
  agent = (await serve({ MCP_ALLOW_SYSTEM_ACCESS: 'true' })).in('s');
  await agent.write('d/a.txt', 'x'.repeat(2048));
  await agent.value('kept = 1');
});

test.each<[string, Fields, string]>([
  ['delete_file', { path: 'd', recursive: true }, 'd/a.txt (2 KB)'],
  ['write_file', { path: 'd/a.txt', content: 'y' }, 'd/a.txt (2 KB)'],
  ['execute_shell', { command: 'rm -r d' }, 'rm -r d'],
  ['execute_python', { code: "import shutil\nshutil.rmtree('d')" }, 'Line 2 deletes files'],
  ['undo', {}, 'd/a.txt'],
  ['reset_session', {}, 'kept'],
  ['delete_session', {}, 'd/a.txt (2 KB)'],
])('%s needs confirm or dry_run, and dry_run wins', async (tool, args, named) => {
  const before = await fingerprint(agent);
  expect(await agent.call(tool, args)).toMatchObject({
    status: 'needs_confirmation',
    preview: expect.stringContaining(named),
  });
  expect(await agent.call(tool, { ...args, dry_run: true, confirm: true })).toMatchObject({
    status: 'ok',
    dry_run: true,
  });
  expect([await fingerprint(agent), await agent.value('kept')]).toEqual([before, 1]);
});

describe('the static check', () => {
  const isHeld = async (code: string, more = {}) =>
    (await agent.python(`if False:\n  ${code.replaceAll('\n', '\n  ')}`, more)).status === 'needs_confirmation';

  test.each([
    'import os as o; o.remove("x")',
    'from os import unlink as u; u("x")',
    'import shutil; f = shutil.rmtree',
    'from pathlib import Path; Path("x").unlink()',
    'import subprocess as sp; sp.run(["ls"])',
    '__import__("os").system("ls")',
    'import os; getattr(os, "remove")("x")',
    'exec("import os; os.rmdir(\'x\')")',
    'import os.path; os.remove("x")',
  ])('sees %s', async (code) => {
    expect(await isHeld(code)).toBe(true);
  });

  test.each([
    'import pandas as pd; df = pd.read_csv("a"); df.drop(columns=["a"]).query("a > 1").eval("a + 1").to_csv("b")',
    'names = [1]; names.remove(1); del names',
    'import os; print(os.listdir("."), os.path.join("a", "b"), "os.remove(x)")  # shutil.rmtree',
    'import platform; platform.system()',
    'open("x", "w").write("1")',
  ])('leaves alone %s', async (code) => {
    expect(await isHeld(code)).toBe(false);
  });

  test('remembers an alias from an earlier cell, reads scripts, and passes an ephemeral run', async () => {
    await agent.value('import shutil as tidy');
    expect(await isHeld('tidy.rmtree("d")')).toBe(true);
    await agent.write('script.py', 'import os; os.remove("d/a.txt")');
    expect((await agent.call('execute_python', { script_path: 'script.py' })).preview).toContain('script.py');
    expect(await isHeld('import os; os.remove("x")', { ephemeral: true })).toBe(false);
  });
});

test('trusted gates no execution, and still the file tools', async () => {
  const trusted = await serve({ PYMCP_POLICY: 'trusted', MCP_ALLOW_SYSTEM_ACCESS: 'true' });
  expect((await trusted.call('execute_shell', { command: 'touch a b; rm a' })).status).toBe('ok');
  expect((await trusted.call('delete_file', { path: 'b' })).status).toBe('needs_confirmation');
});

describe.each(eras)('strict, with a client of the %s protocol', (era) => {
  const installation = new Installation({}, { preset: 'strict', elicitation_secs: 1 });
  const code = "open('ran', 'w').close()";

  test('asks the person for every execution and destructive call, whatever `confirm` says', async () => {
    const asked: string[] = [];
    const person = (question: string) => (
      asked.push(question), { action: 'accept' as const, content: { confirm: true } }
    );
    const own = await installation.serve({ era, person });
    expect((await own.python(code, { dry_run: true })).status).toBe('ok');
    const { session } = await own.must('execute_python', { code, confirm: true, session: 'new' });
    await own.must('delete_file', { path: 'ran', session });
    expect(asked).toEqual([
      expect.stringContaining(code),
      expect.stringContaining(session),
      expect.stringContaining('ran (0 bytes)'),
    ]);
  });

  test.each([
    ['lacks elicitation', undefined, 'confirmation_unavailable'],
    ['declines', () => ({ action: 'decline' as const }), 'confirmation_declined'],
    [
      'answers too late',
      () => new Promise<{ action: 'accept' }>((resolve) => setTimeout(resolve, 1500, { action: 'accept' })),
      'confirmation_unanswered',
    ],
  ])('does nothing for one that %s', async (_, person, reason) => {
    const own = (await installation.serve({ era, person })).in(reason);
    expect((await own.python(code, { confirm: true })).error.code).toBe(reason);
    expect(await exists(own, 'ran')).toBe(false);
  });
});
