import { cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packagePath } from '../../src/base/package.ts';
import { INSTALLATION_LABEL } from '../../src/sandbox/backend.ts';
import type { Fields } from '../support/agent.ts';
import { engine, inVolume } from '../support/engine.ts';
import { connectTo, HttpServer } from '../support/http.ts';
import { Installation, NO_POOL } from '../support/installation.ts';
import { randomName } from '../../src/base/files.ts';

const SAMPLE = packagePath('test/fixtures/format-1');

/** What a release of format 1 has stored, in an installation of its own. `then` is shell that runs in the volume. */
async function stored(then = 'true'): Promise<Installation> {
  const installation = new Installation({ PYMCP_POLICY: join(SAMPLE, 'policy.yaml'), PYMCP_RETENTION_DAYS: '36500' });
  const [{ docker }, Name] = [await engine(), `pymcp-${randomName()}`];
  cpSync(join(SAMPLE, 'state'), installation.stateDir, { recursive: true });
  const record = join(installation.stateDir, 'sessions', readdirSync(join(SAMPLE, 'state/sessions'))[0] ?? '');
  writeFileSync(record, readFileSync(record, 'utf8').replace(/pymcp-\w+/, Name));
  await docker.createVolume({ Name, Labels: { [INSTALLATION_LABEL]: installation.id } });
  await inVolume(Name, `cp -r /sample/. .; chmod 644 workspace/*; chown -R 1000:1000 workspace; ${then}`, [
    `${SAMPLE}/volume:/sample:ro`,
    `${packagePath('test/fixtures/format-2')}:/later:ro`,
    `${packagePath('test/fixtures/variables-1')}:/variables:ro`,
    `${packagePath('test/fixtures/format-3/volume')}:/packed:ro`,
  ]);
  return installation;
}

test('a workspace, its history, its record, the audit log, the tokens and a policy of format 1 open whole', async () => {
  const installation = await stored();
  const agent = (await connectTo((await HttpServer.start(installation)).origin, 'sample-token-0123456789')).in(
    'sample',
  );
  expect(await agent.read('notes.txt')).toBe('second\n');
  expect(await agent.must('inspect_session', { include: ['checkpoints'] })).toMatchObject({
    limits: { memory_mb: 4096 },
    checkpoints: { length: 4 },
  });
  await agent.must('undo', { checkpoint: 3, confirm: true });
  expect([await agent.read('notes.txt'), await agent.read('data/a.csv')]).toEqual(['first\n', 'a,b\n']);
  expect((await installation.pymcp(['audit', '--tool', 'edit_file'])).stdout).toContain('notes.txt');
  expect(await installation.pymcp(['audit', '--verify'])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/unchained line[^]*verifies/),
  });
});

test.each(['claim.json', 'history/journal'])('a later format of %s is refused by name', async (file) => {
  const agent = await (await stored(`sed -i '1s/"format": *1/"format": 99/' ${file}`)).serve();
  expect((await agent.in('sample').call('write_file', { path: 'f', content: '' })).error.code).toBe('unknown_format');
});

test('a history of format 2 brings back its pipe, and the record of what tools wrote reaches the person', async () => {
  const installation = await stored('cp -r /later/. .');
  const asked: string[] = [];
  const person = (question: string) => (asked.push(question), { action: 'accept' as const });
  const agent = (await installation.serve({ person, env: { PYMCP_POLICY: 'strict' } })).in('sample');
  await agent.must('undo');
  expect(await agent.value("import pathlib; pathlib.Path('pipe').is_fifo()")).toBe(true);
  expect(asked.at(-1)).toMatch(/'notes.txt': changed[^]*-first\n +\+second/);
});

test('saved variables of format 1 load, and rewind', async () => {
  const agent = (await (await stored('cp -r /variables/. .')).serve()).in('sample');
  expect(await agent.python('[total(), alias is rows]')).toMatchObject({
    result_json: [6, true],
    text: expect.stringContaining('an earlier release saved them, without seeds'),
  });
  const { executions } = await agent.must('inspect_session', { include: ['executions'] });
  await agent.must('undo', { variables: true, checkpoint: executions[1].checkpoint, confirm: true });
  expect(await agent.value('rows')).toEqual([1, 2]);
});

test('a history of format 3 has its packs, an import its baseline, and a write-back what it replaced', async () => {
  const installation = await stored('rm -r history workspace; cp -r /packed/. .; chown -R 1000:1000 workspace');
  const share = join(installation.folder, 'project');
  cpSync(packagePath('test/fixtures/format-3/state'), installation.stateDir, { recursive: true });
  const applied = join(installation.stateDir, 'applied');
  const record = join(applied, readdirSync(applied)[0] ?? '', 'record.json');
  writeFileSync(record, readFileSync(record, 'utf8').replace('/srv/project', share));
  mkdirSync(share);
  writeFileSync(join(share, '0'), 'applied\n');
  expect((await installation.pymcp(['diff', 'sample:project'])).stdout).toMatch(/-file 1\n\+edited/);
  expect(await installation.pymcp(['apply', '--revert', 'sample:project'])).toMatchObject({ code: 0 });
  expect(readFileSync(join(share, '0'), 'utf8')).toBe('file 0\n');
});

// test/fixtures/make-backup.ts has the story, and each sample is by its release's own code.
test.each(['backup-1-whole', 'backup-2'])('%s opens with its files, history, variables and baseline', async (name) => {
  const installation = new Installation(NO_POOL);
  expect((await installation.pymcp(['restore', packagePath(`test/fixtures/${name}.tar.gz`)])).code).toBe(0);
  expect((await installation.pymcp(['diff', 'sample:project'])).stdout).toMatch(/-file 1\n\+edited/);
  const agent = (await installation.serve()).in('sample');
  const state = () => agent.value("rows, [open(path).read() for path in sorted(__import__('glob').glob('*.txt'))]");
  const { executions, checkpoints } = await agent.must('inspect_session', { include: ['executions', 'checkpoints'] });
  expect([executions.length, checkpoints.length]).toEqual([5, 6]);
  expect(await state()).toEqual([[1, 2, 3, 4], ['second']]);
  await agent.must('undo', { variables: true, checkpoint: executions[2].checkpoint, confirm: true });
  expect(await state()).toEqual([[1, 2], ['first']]);
  await agent.must('undo', { variables: true, checkpoint: executions[3].checkpoint, confirm: true });
  expect([await state(), await agent.read('project/1.txt')]).toEqual([[[1], []], 'file 1\n']);
});

test('calls that an earlier release took back are known as such, and no others', async () => {
  const installation = new Installation(NO_POOL);
  expect((await installation.pymcp(['restore', packagePath('test/fixtures/backup-1-rewinds.tar.gz')])).code).toBe(0);
  const agent = (await installation.serve()).in('sample');
  const { executions } = await agent.must('inspect_session', { include: ['executions'] });
  expect(executions.filter(({ undone }: Fields) => undone).map(({ code }: Fields) => code.slice(0, 14))).toEqual([
    'rows.append(6)',
    'rows.append(5)',
    'import os; os.',
  ]);
  expect((await agent.must('export_notebook', { path: 'story.py' })).text).not.toContain('missing');
  const appended = (await agent.read('story.py')).match(/rows = \[1\]|append\(\d\)|print\(rows\)$/gm);
  expect(appended?.join()).toBe('rows = [1],append(2),append(3),print(rows),append(4),print(rows)');
  await agent.must('fork_session', { name: 'fork' });
  expect((await agent.in('fork').must('export_notebook', { path: 'fork.py' })).text).not.toContain('missing');
});

// test/fixtures/make-variables.ts has the story.
test('saved variables of format 2 load, with what they share and the state of libraries', async () => {
  const installation = new Installation(NO_POOL);
  expect((await installation.pymcp(['restore', packagePath('test/fixtures/variables-2.tar.gz')])).code).toBe(0);
  const result = await (await installation.serve()).in('sample').python(`
view[0] = window[0] = 90; df.loc[0, 'name'] = 'ZED'; rows.append(2); logging.warning('x')
repr([round(random.random(), 4), json.LIMIT, tally.seen, numbers, raw, int(array[0]), things[0], column[0], df.source,
      con.execute('select * from t').fetchall(), file.closed, job, named, kind(1), open('run.log').read()])`);
  expect(result.text).toContain('back as they were');
  expect(result.result_json).toBe(
    "[0.6394, 5, [1], {0, 16}, bytearray(b'aZc'), 90, [1, 2], 'ann', 'survey', [(7,)], True, Job(tries=3), {'a': 1}, 'int', 'x\\n']",
  );
});
