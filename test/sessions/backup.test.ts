// @module-tag slow
// @module-tag kubernetes
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { beforeAll, expect, test } from 'vitest';
import { packagePath } from '../../src/base/package.ts';
import type { Agent, Fields } from '../support/agent.ts';
import { wheel } from '../support/distributions.ts';
import { HttpServer, tokensOf } from '../support/http.ts';
import { Installation, NO_POOL } from '../support/installation.ts';

const env = { ...NO_POOL, PYMCP_TOKENS: tokensOf('ann', 'bob') };
const source = new Installation(env);
const archive = join(source.folder, 'backup.tar.gz');
const sessionsOf = async (installation: Installation): Promise<Fields[]> =>
  JSON.parse((await installation.pymcp(['sessions', '--json'])).stdout).sessions;

beforeAll(async () => {
  const server = await HttpServer.start(source);
  const [ann, bob] = [(await server.connect('ann')).in('work'), await server.connect('bob')];
  const { filename, content } = wheel('lib', '1.0');
  await ann.write(filename, content);
  await ann.must('install_packages', { packages: [filename], confirm: true });
  await ann.write('notes', 'first');
  await ann.value(`import os
open('notes', 'w').write('second'); os.mkdir('closed'); open(b'closed/\\xe9', 'wb').write(os.urandom(9 << 20)); os.chmod('closed', 0o500)
os.symlink('/etc/passwd', 'link'); os.mkfifo('pipe'); open(os.path.expanduser('~/rc'), 'w').write('home'); kept = [1, 2]`);
  await bob.write('f', "bob's");
  await server.fetch('bob', '/api/sessions/default/stop', { method: 'POST' });
  const busy = await server.connect('ann');
  const job = await busy.python(
    `import sqlite3
db = sqlite3.connect('bank'); db.execute('create table t as select 0 a, 0 b, zeroblob(3000000) c')
while True: db.execute('update t set a = a + 1'); db.execute('update t set b = b - 1, c = randomblob(3000000)'); db.commit()`,
    { wait_secs: 3 },
  );
  const before = (await sessionsOf(source)).find(({ owner }) => owner === 'bob');
  expect(await source.pymcp(['backup', archive])).toMatchObject({ code: 0, stderr: expect.stringContaining('[3/3]') });
  expect((await sessionsOf(source)).find(({ owner }) => owner === 'bob')).toEqual(before);
  expect((await busy.call('get_job', { job_id: job.job_id })).status).toBe('running');
  await busy.must('cancel_job', { job_id: job.job_id });
});

test('a damaged archive is refused before anything changes', { tags: ['smoke', 'promise-25'] }, async () => {
  const [whole, target] = [readFileSync(archive), new Installation(env)];
  const rewritten = gunzipSync(whole);
  rewritten[2000] = ~(rewritten[2000] ?? 0);
  for (const input of [
    whole.subarray(0, -30),
    Buffer.from(whole).fill(~(whole[9000] ?? 0), 9000, 9001),
    gzipSync(rewritten, { level: 0 }),
    'text',
  ])
    expect(await target.pymcp(['restore', '-'], { input })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Nothing was changed'),
    });
  expect([await sessionsOf(target), statSync(archive).mode & 0o777]).toEqual([[], 0o600]);
});

test('files, packages, history, variables and the audit log come back elsewhere, and nothing is overwritten unasked', {
  tags: ['smoke', 'promise-25'],
}, async () => {
  const target = new Installation(env);
  const server = await HttpServer.start(target);
  expect((await target.pymcp(['restore', archive, '--principal', 'bob'])).code).toBe(0);
  const bob: Agent = await server.connect('bob');
  expect([(await sessionsOf(target)).length, await bob.read('f')]).toEqual([1, "bob's"]);
  await bob.write('f', 'newer');
  expect(await target.pymcp(['restore', archive])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('left as it is'),
  });
  expect(await bob.read('f')).toBe('newer');
  expect(
    (await target.pymcp(['restore', archive, '--session', 'default', '--principal', 'bob', '--overwrite'])).code,
  ).toBe(0);
  expect(await bob.read('f')).toBe("bob's");

  const ann = await server.connect('ann');
  const work = ann.in('work');
  const facts =
    "[kept, lib.VERSION, os.stat('closed').st_mode & 0o777, os.path.getsize(b'closed/\\xe9'), os.readlink('link'), open(os.path.expanduser('~/rc')).read()]";
  expect(await work.value(`import lib; ${facts}`)).toEqual([[1, 2], '1.0', 0o500, 9 << 20, '/etc/passwd', 'home']);
  // The pipe went with its sandbox, and that is not the step that is undone.
  expect((await work.must('undo', { confirm: true })).changes.deleted).toEqual(['closed/%E9', 'link']);
  expect(await work.read('notes')).toBe('first');
  expect(
    await ann.value(
      "import sqlite3; db = sqlite3.connect('bank'); [db.execute(q).fetchone()[0] for q in ('pragma integrity_check', 'select a + b from t')]",
    ),
  ).toEqual(['ok', 0]);
  expect((await target.pymcp(['audit', '--event', 'install'])).stdout).toContain('"lib"');
  expect(await target.pymcp(['audit', '--verify'])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/restored-\d+ verifies/),
  });
});

test('a backup that is restored where it was made shows no audit line twice, and an empty one names its folder', async () => {
  const own = new Installation(NO_POOL);
  expect((await own.pymcp(['backup', 'empty'])).stderr).toContain('no session belongs to the state folder');
  await own.pymcp(['exec', '--session', 'once', 'pass']);
  await own.pymcp(['backup', 'b']);
  expect((await own.pymcp(['restore', 'b', '--overwrite'])).code).toBe(0);
  expect((await own.pymcp(['audit', '--verify'])).stdout).not.toContain('restored');
});

test('a restore that is killed as it takes the name leaves the session, as it was or as restored', async () => {
  const target = new Installation(NO_POOL);
  const work = async <T>(use: (agent: Agent) => Promise<T>) => {
    const { agent, ended } = await target.start({ args: ['--session', 'work'] });
    return use(agent).finally(() => agent.client.close().then(() => ended));
  };
  await work((agent) => agent.write('f', 'backed up'));
  await target.pymcp(['backup', 'b']);
  await work((agent) => agent.write('f', 'newer'));
  const child = target.spawn(['restore', 'b', '--overwrite']);
  // The line comes when the earlier session is asked to make way.
  const makesWay = () =>
    target.audit().some(({ tool, event }) => event === 'call' && /^sessions (stop|delete)/.test(tool));
  await expect.poll(makesWay, { interval: 2, timeout: 120_000 }).toBe(true);
  child.kill('SIGKILL');
  expect(await work((agent) => agent.read('f'))).toMatch(/^(newer|backed up)$/);
});

test('a session that its groups gave more room than the default is restored', async () => {
  const target = new Installation(NO_POOL, { limits: { disk_mb: 16, history_mb: 1, variables_mb: 1 } });
  expect(await target.pymcp(['restore', archive, '--session', 'work'])).toMatchObject({ code: 0 });
});

test('the sample of format 1, made under Docker, is restored, and a later format is refused by name', async () => {
  const [target, sample] = [new Installation(NO_POOL), packagePath('test/fixtures/backup-1.tar.gz')];
  writeFileSync(
    join(target.folder, 'later'),
    gzipSync(
      Buffer.from(gunzipSync(readFileSync(sample)).toString('latin1').replace('"format":1', '"format":9'), 'latin1'),
    ),
  );
  expect((await target.pymcp(['restore', 'later'])).stderr).toContain('has format 9');
  expect((await target.pymcp(['restore', sample])).code).toBe(0);
  expect(await (await target.serve()).in('sample').value("[rows, open('notes.txt').read()]")).toEqual([[1, 2], 'kept']);
});
