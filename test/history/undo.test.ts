// @module-tag kubernetes
import { beforeAll, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { serve } from '../support/installation.ts';
import { exists, fingerprint } from '../support/probes.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve({}, { limits: { history_mb: 8, history_file_mb: 16 } });
});

const undo = (own: Agent, more: Fields = {}) => own.must('undo', { confirm: true, ...more });
const checkpoints = async (own: Agent): Promise<Fields[]> =>
  (await own.must('inspect_session', { include: ['checkpoints'] })).checkpoints;

test('restores contents, modes, links and empty folders, and can itself be undone', async () => {
  expect((await agent.call('undo', { confirm: true })).error.code).toBe('nothing_to_undo');
  await agent.value(`
import os, shutil
os.makedirs('d/empty'); os.mkdir('locked'); open('locked/f', 'w').write('f'); os.chmod('locked', 0o555)
open('run.sh', 'w').write('old'); os.chmod('run.sh', 0o755); os.symlink('run.sh', 'link')`);
  const before = await fingerprint(agent);
  await agent.value(
    "os.chmod('locked', 0o755); shutil.rmtree('locked'); shutil.rmtree('d'); os.remove('link'); os.mkdir('link'); open('d', 'w'); open('run.sh', 'w').write('new'); os.chmod('run.sh', 0o600); v = 2",
  );
  const after = await fingerprint(agent);

  const asked = await agent.call('undo');
  expect(asked).toMatchObject({ status: 'needs_confirmation', preview: expect.stringContaining('locked/f') });
  expect((await undo(agent, { dry_run: true })).changes.created).toContain('locked/f');
  expect(await fingerprint(agent)).toBe(after);

  expect((await undo(agent)).text).toContain('Variables were not rewound');
  expect([await fingerprint(agent), await agent.value('v')]).toEqual([before, 2]);
  await undo(agent);
  expect(await fingerprint(agent)).toBe(after);
});

test('goes back to any listed checkpoint', async () => {
  const own = agent.in('steps');
  await own.write('a', '1');
  await own.must('edit_file', { path: 'a', old_text: '1', new_text: '2' });
  await own.value('1 + 1');
  await own.must('delete_file', { path: 'a', confirm: true });
  const listed = await checkpoints(own);
  expect(listed.map(({ call }) => call)).toEqual(['delete_file: a', 'edit_file: a', 'write_file: a']);
  await undo(own, { checkpoint: listed[1]?.checkpoint });
  expect(await own.read('a')).toBe('1');
  expect((await own.call('undo', { checkpoint: 99, confirm: true })).error.code).toBe('unknown_checkpoint');
});

test('is not led astray by a query that checks the mistake', async () => {
  const own = agent.in('query');
  await own.value(
    "import sqlite3; db = sqlite3.connect('d.db'); db.executescript('pragma journal_mode=wal; create table t(a); insert into t values (1)');",
  );
  await own.value("db.execute('delete from t'); db.commit()");
  expect(await own.value("db.execute('select * from t').fetchall()")).toEqual([]);
  await undo(own);
  expect(
    await own.value("import sqlite3; sqlite3.connect('d.db').execute('select * from t').fetchall()", {
      mode: 'subprocess',
    }),
  ).toEqual([[1]]);
});

test('is refused while a job runs, and names restored files that are still open', async () => {
  const own = agent.in('open');
  await own.write('log', 'a');
  await own.value("log = open('log', 'a'); log.write('b'); log.flush()");
  const { job_id } = await own.python('import time; time.sleep(99)', { background: true });
  expect((await own.call('undo', { confirm: true })).error).toMatchObject({
    code: 'session_busy',
    message: expect.stringContaining(job_id),
  });
  await own.must('cancel_job', { job_id });
  expect((await undo(own)).text).toMatch(/Still open.*log/);
});

test('history is deduplicated, drops the oldest with a notice, and keeps what a plain undo needs', async () => {
  const own = agent.in('budget');
  await own.value("import os; data = os.urandom(12 << 20); open('big', 'wb').write(data)");
  await own.value("open('big', 'r+b').write(b'!!'); open('copy', 'wb').write(data)");
  expect((await own.must('inspect_session')).usage.history_mb).toBeLessThan(1.5);
  await own.value("os.remove('copy')");
  const before = await fingerprint(own);
  const result = await own.python("open('big', 'wb').write(os.urandom(12 << 20))");
  expect(result.text).toMatch(/8 MB budget: dropped the \d oldest/);
  expect(await checkpoints(own)).toHaveLength(1);
  await undo(own);
  expect(await fingerprint(own)).toBe(before);
});

test('a file too large to keep is named when written, and in each preview that would destroy it', async () => {
  const own = agent.in('large');
  expect((await own.python("open('huge', 'wb').write(bytes(20 << 20))")).text).toMatch(/Too large for undo.*huge/);
  const previews = [
    await own.call('delete_file', { path: 'huge' }),
    await own.call('write_file', { path: 'huge', content: '' }),
    await own.call('undo'),
    await own.python("import os; os.remove('huge')", { dry_run: true }),
  ];
  for (const { text } of previews) expect(text).toMatch(/Too large .*huge/);
});

test('an undo brings back a file too large to keep that was only renamed', async () => {
  const own = agent.in('large');
  await own.value("import os; os.rename('huge', 'renamed')");
  expect((await own.call('undo')).preview).toContain('bring back huge');
  await undo(own);
  expect([await exists(own, 'huge'), await exists(own, 'renamed')]).toEqual([true, false]);
});

test.each([
  ['in its log', 'pass'],
  ['in the database', "db.execute('pragma wal_checkpoint(truncate)')"],
])('holds when a WAL database with its rows %s is closed afterwards', async (name, settle) => {
  const own = agent.in(name.replaceAll(' ', '-'));
  await own.value(`
import sqlite3
db = sqlite3.connect('d.db'); db.executescript('pragma journal_mode=wal; create table t(a)')
db.executemany('insert into t values (?)', [(n,) for n in range(1000)]); db.commit(); ${settle}
other = sqlite3.connect('other.db'); other.executescript('pragma journal_mode=wal; create table t(a)');`);
  await own.value("db.execute('delete from t'); db.commit()");
  const { text } = await undo(own);
  expect(text).toMatch(/Still open.*d\.db, /);
  const count = (file: string) => `sqlite3.connect('${file}').execute('select count(*) from t').fetchone()[0]`;
  expect(await own.value(`db.close(); ${count('d.db')}`)).toBe(1000);
  // A database that the undone call left alone keeps its connection.
  expect(text).not.toContain('other.db');
  expect(await own.value(`other.execute('insert into t values (1)'); other.commit(); ${count('other.db')}`)).toBe(1);
});

test('no buffer or map from before reaches a restored file, even one that was only moved back', async () => {
  const own = agent.in('handles');
  await own.value("import mmap, os; open('small', 'w').write('old'); open('large', 'wb').write(bytes(17 << 20))");
  const before = await fingerprint(own);
  await own.value(`
small = open('small', 'a'); small.write('new'); small.flush(); small.write('buffered')
os.rename('large', 'moved'); large = mmap.mmap(os.open('moved', os.O_RDWR), 0, prot=mmap.PROT_READ); fd = os.open('moved', os.O_RDWR)`);
  await undo(own);
  await own.value("small.close(); os.write(fd, b'x')");
  expect(await fingerprint(own)).toBe(before);
});

test('brings back a named pipe, and the mode of a file too large to keep', async () => {
  const own = agent.in('special');
  await own.value("import os; os.mkfifo('pipe', 0o640); open('huge', 'wb').write(bytes(20 << 20))");
  const before = await fingerprint(own);
  const { changes } = await own.python("os.remove('pipe'); os.chmod('huge', 0o400)", { confirm: true });
  expect(changes).toMatchObject({ deleted: ['pipe'], modified: ['huge'] });
  expect((await undo(own)).notices.join()).not.toMatch(/not restored|destroys/);
  expect(await fingerprint(own)).toBe(before);
  await own.value("open('huge', 'ab').write(b'more'); os.chmod('huge', 0o600)");
  expect((await undo(own)).text).toMatch(/not restored: huge/);
  expect(await own.value("oct(os.stat('huge').st_mode)")).toBe('0o100644');
});

test('goes on as a job if it takes longer than the call waits', async () => {
  const own = agent.in('job');
  await own.value("for n in range(300): open(str(n), 'w').close()");
  expect((await own.call('undo', { wait_secs: 0 })).status).toBe('needs_confirmation');
  const { status, job_id } = await own.call('undo', { wait_secs: 0, confirm: true });
  expect(status).toBe('running');
  expect(await own.must('get_job', { job_id, wait_secs: 300 })).toMatchObject({
    kind: 'undo',
    checkpoint: 1,
    changes: { counts: { deleted: 300 } },
  });
});

test('a dry run does not take a mapped file that is too large to keep for changed', async () => {
  const own = agent.in('mapped');
  await own.value(
    "import mmap; open('big', 'wb').write(bytes(20 << 20)); file = open('big', 'r+b'); view = mmap.mmap(file.fileno(), 0)",
  );
  expect((await own.python('1', { dry_run: true })).changes.modified).toEqual([]);
  expect((await own.python('view[-1] = 1', { dry_run: true })).changes.modified).toEqual(['big']);
});
