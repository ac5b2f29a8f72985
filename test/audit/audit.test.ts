import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sha256 } from '../../src/base/text.ts';
import { wheel } from '../support/distributions.ts';
import { Installation } from '../support/installation.ts';

test('each call, confirmation, install and transfer has a line, and `pymcp audit` searches them', async () => {
  const installation = new Installation();
  const agent = (await installation.serve()).in('s');
  const { filename, content } = wheel('lib', '1.0');
  await agent.write(filename, content);
  await agent.must('install_packages', { packages: [filename], confirm: true });
  await installation.pymcp(['cp', `s:${filename}`, '.']);
  const code = "import os, time; print('private'); os.remove('absent') if time.sleep(99) else 0";
  await agent.python(code, { confirm: true, background: true });
  const who = { format: 2, principal: 'local', session: 's', time: expect.stringMatching(/Z$/) };
  expect(installation.audit()).toEqual(
    expect.arrayContaining(
      [
        { event: 'call', tool: 'write_file', path: filename, outcome: 'ok' },
        { event: 'install', installed: [{ name: 'lib', version: '1.0' }] },
        { event: 'transfer', direction: 'out', bytes: content.length },
        // The code is still running: the line came first.
        { event: 'confirmation', tool: 'execute_python', code_sha256: sha256(code), outcome: 'allowed' },
      ].map((entry) => expect.objectContaining({ ...who, ...entry })),
    ),
  );
  expect(JSON.stringify(installation.audit())).not.toContain('private');
  const { stdout } = await installation.pymcp([
    'audit',
    '--event',
    'confirmation',
    '--session',
    's',
    '--since',
    '1h',
    '--limit',
    '1',
  ]);
  expect(JSON.parse(stdout)).toMatchObject({ tool: 'execute_python' });
});

test("the policy can add the code's text, and a copy on stderr, by which a cut tail shows", async () => {
  const installation = new Installation({}, { audit: { code: 'text', stderr: true } });
  const server = await installation.start();
  await server.agent.python('"a\\n"\n1');
  await expect.poll(() => server.stderr()).toContain(JSON.stringify('"a\\n"\n1'));
  const head = ['audit', '--verify', '--head', /"hash":"(\w+)"/.exec(server.stderr())?.[1] ?? ''];
  expect((await installation.pymcp(head)).code).toBe(0);
  writeFileSync(join(installation.stateDir, 'audit/00000001.jsonl'), '');
  expect(await installation.pymcp(head)).toMatchObject({ code: 1, stdout: expect.stringContaining('was cut') });
});

test('two servers share one audit log, which is rotated, and no line is lost or torn', async () => {
  const installation = new Installation({}, { audit: { file_mb: 0.01, files: 100 } });
  const agents = [await installation.serve(), await installation.serve()];
  await Promise.all(agents.flatMap((agent) => Array.from({ length: 300 }, () => agent.call('list_jobs'))));
  await expect.poll(() => installation.audit()).toHaveLength(600);
  expect(readdirSync(join(installation.stateDir, 'audit')).length).toBeGreaterThan(5);
  await installation.pymcp(['exec', 'pass']);
  const { hash } = installation.audit().at(-1) ?? {};
  expect(await installation.pymcp(['audit', '--verify'])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`seq 601, hash ${hash}`),
  });
});

test('if the audit log cannot be written, a destructive call is refused', async () => {
  const installation = new Installation();
  const agent = await installation.serve();
  await agent.write('f', 'kept');
  await expect.poll(() => installation.audit()).toHaveLength(1);
  rmSync(join(installation.stateDir, 'audit'), { recursive: true });
  writeFileSync(join(installation.stateDir, 'audit'), '');
  expect((await agent.call('delete_file', { path: 'f', confirm: true })).error.code).toBe('audit_unavailable');
  expect((await agent.python("import os; os.remove('f')", { confirm: true })).error.code).toBe('audit_unavailable');
  expect((await agent.call('edit_file', { path: 'f', old_text: 'kept', new_text: '' })).error.code).toBe(
    'audit_unavailable',
  );
  expect(await agent.read('f')).toBe('kept');
});

test('code cannot erase itself from the audit log, by looking like credentials or by its length', async () => {
  const installation = new Installation({}, { audit: { code: 'text' } });
  const agent = await installation.serve();
  const long = `${'#'.repeat(150_000)}\nlast=1`;
  const codes = ['#a://\nhidden=1\n#@', "a='b://';hidden=2;c='@'", 'exec(bytes.fromhex("x://613d31@"[4:-1]))', long];
  for (const code of [...codes, "url='https://me:s3cret@host.example/'"]) await agent.value(code);
  await agent.write('script.py', long);
  await agent.must('execute_python', { script_path: 'script.py' });
  await expect
    .poll(() => installation.audit().flatMap(({ code }) => code ?? []))
    .toEqual([...codes, "url='https://me:[masked]@host.example/'", long]);
});
