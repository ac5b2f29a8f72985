// @module-tag slow
// @module-tag kubernetes
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeAll, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { consoleApi, consoleAs } from '../support/console.ts';
import { wheel } from '../support/distributions.ts';
import { bearer, HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { finished } from '../support/finished.ts';
import { Installation } from '../support/installation.ts';
import { listen } from '../support/servers.ts';

type Api = Awaited<ReturnType<typeof consoleApi>>;
const announced: Fields[] = [];
let installation: Installation;
let server: HttpServer;
let agent: Agent;
let bob: Api;
let ann: Api;

beforeAll(async () => {
  const hook = await listen(
    (request, response) => void text(request).then((body) => (announced.push(JSON.parse(body)), response.end())),
  );
  installation = new Installation(
    { PYMCP_TOKENS: tokensOf('ann', 'bob', 'eve') },
    {
      preset: 'strict',
      approvals: { by: 'console', second_person: true, webhook: hook.url },
      principals: { ann: { approver: true }, bob: { approver: true }, eve: { operator: true } },
    },
  );
  server = await HttpServer.start(installation);
  // Its own yes must count for nothing.
  agent = await server.connect('ann', { person: () => ({ action: 'accept' }) });
  [ann, bob] = [await consoleAs(installation, 'ann'), await consoleAs(installation, 'bob')];
  await agent.write('notes', 'first\n');
});

async function waiting(): Promise<Fields> {
  await expect.poll(async () => (await bob('approvals')).items).toHaveLength(1);
  return bob(`approvals/${(await bob('approvals')).items[0].id}`);
}

const decide = (who: Api, { id, digest }: Fields, more: Fields = {}) =>
  who(`approvals/${id}/decision`, { digest, allow: true, ...more });
const outcomeOf = ({ job_id }: Fields) => agent.call('get_job', { job_id, wait_secs: 200 });

test('a request waits as a job, is announced without its code, tried by the approver, and allowed once', {
  tags: ['smoke', 'promise-23'],
}, async () => {
  const started = await agent.python("open('notes', 'a').write('second\\n') # \u202eprivate");
  const request = await waiting();
  expect(started).toMatchObject({
    status: 'running',
    text: expect.stringContaining(`/console#/approvals/${request.id}`),
  });
  expect(request.parts[1].text).toContain('⟨U+202E⟩private');
  await expect
    .poll(() => announced)
    .toMatchObject([{ url: `${server.origin}/console#/approvals/${request.id}`, principal: 'ann' }]);
  expect(JSON.stringify(announced)).not.toMatch(/private|notes/);
  expect((await bob(`approvals/${request.id}/dry-run`, {})).result.diffs[0].diff).toContain('+second');
  expect([await agent.read('notes'), (await agent.must('list_jobs')).jobs.length]).toEqual(['first\n', 1]);
  expect((await ann('timeline/default')).text).not.toContain('+second');
  expect((await decide(bob, request, { digest: 'another' })).http).toBe(409);
  expect([(await decide(bob, request)).http, (await decide(bob, request)).http]).toEqual([200, 404]);
  expect([(await outcomeOf(started)).status, await agent.read('notes')]).toEqual(['ok', 'first\nsecond\n']);
  expect(installation.audit()).toContainEqual(
    expect.objectContaining({ outcome: 'allowed', by: 'person', approver: 'bob', question: request.digest }),
  );
});

test("no token approves, nor the requester, nor a mere operator; and a denial's reason reaches the model", {
  tags: ['smoke', 'promise-23'],
}, async () => {
  const started = await agent.call('delete_file', { path: 'notes', confirm: true });
  const request = await waiting();
  const others = [
    ann,
    await consoleApi(server.origin, { token: tokenOf('ann') }),
    await consoleApi(server.origin, { token: tokenOf('bob') }),
    await consoleAs(installation, 'eve'),
  ];
  for (const action of ['decision', 'dry-run'])
    expect(
      await Promise.all(
        others.map(
          async (who) => (await who(`approvals/${request.id}/${action}`, { digest: request.digest, allow: true })).http,
        ),
      ),
    ).toEqual([403, 403, 404, 404]);
  const path = `approvals/${request.id}/decision`;
  const body = { digest: request.digest, allow: true };
  expect((await bob(path, body, { cookie: '', ...bearer(tokenOf('bob')) })).http).toBe(401);
  expect([
    (await bob(path, body, { 'x-csrf-token': '' })).http,
    (await bob(path, body, { origin: 'http://127.0.0.1:1' })).http,
  ]).toEqual([403, 403]);
  await decide(bob, request, { allow: false, reason: 'Keep the notes.' });
  expect((await outcomeOf(started)).error).toMatchObject({
    code: 'confirmation_declined',
    message: expect.stringContaining('Keep the notes.'),
  });
  expect(installation.audit()).toContainEqual(
    expect.objectContaining({ outcome: 'declined', approver: 'bob', reason: 'Keep the notes.' }),
  );
});

test('a tool that is no job otherwise gives its own result by get_job, and can be cancelled while it waits', {
  tags: ['smoke', 'promise-23'],
}, async () => {
  const cancelled = await agent.call('delete_file', { path: 'notes' });
  await agent.must('cancel_job', { job_id: cancelled.job_id });
  expect((await bob('approvals')).items).toEqual([]);
  const started = await agent.call('write_file', { path: 'notes', content: 'third' });
  await decide(bob, await waiting());
  expect([await outcomeOf(started), await agent.read('notes')]).toMatchObject([{ status: 'ok', size: 5 }, 'third']);
});

test('an approver sees what they decided, and neither they nor an operator see anything else of the session', {
  tags: ['smoke', 'promise-22'],
}, async () => {
  const { filename, content } = wheel('lib', '1.0');
  await agent.write(`notes-dir/${filename}`, content);
  const install = await agent.call('install_packages', { packages: [`notes-dir/${filename}`], wait_secs: 1 });
  await decide(bob, await waiting());
  expect((await outcomeOf(install)).status).toBe('ok');
  await agent.write('unasked', '');
  const eve = await consoleAs(installation, 'eve');
  expect((await bob('audit?outcome=denied')).entries).toMatchObject([{ path: 'notes', reason: 'Keep the notes.' }]);
  for (const who of [bob, eve]) {
    const trail = [who('audit'), who('audit/export'), who('audit?text=notes'), who('audit?text=unasked')];
    expect(JSON.stringify(await Promise.all(trail))).not.toMatch(who === eve ? /third|notes|unasked/ : /unasked/);
    const asked = [
      who('timeline/default?owner=ann'),
      who('sessions/default/read?owner=ann', { path: 'notes' }),
      who('sessions/default/download?owner=ann&path=notes'),
      who('sessions/default/fork?owner=ann', {}),
    ];
    expect(JSON.stringify(await Promise.all(asked))).not.toMatch(/third|notes/);
  }
  expect((await bob('sessions')).items).toEqual([]);
  expect((await ann('audit?text=notes')).entries.length).toBeGreaterThan(0);
});

test("the token's own routes wait for the console too", async () => {
  const command = finished(
    installation.spawn(['exec', '--url', server.origin, 'print(6 * 7)'], { PYMCP_TOKEN: tokenOf('ann') }),
  );
  await decide(bob, await waiting());
  expect(await command).toMatchObject({ stdout: '42\n', stderr: expect.stringContaining('approval in the console') });
  const deleting = server.fetch('ann', '/api/sessions/default', { method: 'DELETE' });
  await decide(bob, await waiting(), { allow: false });
  expect((await deleting).ok).toBe(false);
});

test("a revoked token's cookie does not work again when the token is put back", async () => {
  const file = join(folderWith({ tokens: `ann:${tokenOf('ann')}` }), 'tokens');
  const { origin } = await HttpServer.start(new Installation({ PYMCP_TOKENS_FILE: file }));
  const visitor = await consoleApi(origin, { token: tokenOf('ann') });
  for (const [principal, status] of [
    ['bob', 401],
    ['ann', 200],
  ] as const) {
    writeFileSync(file, `${principal}:${tokenOf(principal)}`);
    expect((await fetch(`${origin}/api/sessions`, { headers: bearer(tokenOf('ann')) })).status).toBe(status);
  }
  expect((await visitor('sessions')).http).toBe(401);
});

test('a restart approves nothing', async () => {
  await agent.python("open('late', 'w')");
  const request = await waiting();
  server.process.kill('SIGKILL');
  await once(server.process, 'exit');
  server = await HttpServer.start(installation);
  expect((await decide(await consoleAs(installation, 'bob'), request)).http).toBe(404);
  agent = await server.connect('ann');
  await expect
    .poll(async () => (await agent.call('read_file', { path: 'late' })).error?.code, { timeout: 60_000 })
    .toBe('not_found');
});

test('a request lapses', async () => {
  agent = await new Installation({}, { preset: 'strict', approvals: { by: 'console', expire_secs: 1 } }).serve();
  expect((await outcomeOf(await agent.python('1'))).error.code).toBe('confirmation_unanswered');
});
