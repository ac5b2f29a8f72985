// @module-tag slow
// @module-tag kubernetes
// Calls run in the order in which they were sent, whichever is allowed first.
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { consoleAs } from '../support/console.ts';
import { wheel } from '../support/distributions.ts';
import { HttpServer, tokensOf } from '../support/http.ts';
import { TestIndex } from '../support/index-server.ts';
import { Installation } from '../support/installation.ts';

let installation: Installation;
let all: Agent;
let bob: Awaited<ReturnType<typeof consoleAs>>;

beforeAll(async () => {
  const index = await TestIndex.start([wheel('stranger', '1.0', { requires: ['its-own'] }), wheel('its-own', '1.0')]);
  installation = new Installation(
    { PYMCP_TOKENS: tokensOf('ann', 'bob'), PYMCP_INDEX_URL: index.url, MCP_ALLOW_SYSTEM_ACCESS: 'true' },
    { preset: 'strict', approvals: { by: 'console' }, principals: { bob: { approver: true, operator: true } } },
  );
  all = await (await HttpServer.start(installation)).connect('ann');
  bob = await consoleAs(installation, 'bob');
});

const listed = async (session: string): Promise<Fields[]> =>
  (await bob('approvals')).items
    .filter((each: Fields) => each.session === session)
    .sort((a: Fields, b: Fields) => a.sent - b.sent);

async function waiting(session: string, count: number): Promise<Fields[]> {
  await expect.poll(() => listed(session)).toHaveLength(count);
  return Promise.all((await listed(session)).map(({ id }) => bob(`approvals/${id}`)));
}

const decide = ({ id, digest }: Fields = {}, allow = true) => bob(`approvals/${id}/decision`, { digest, allow });
const outcomeOf = async (started: Fields) =>
  started.job_id ? all.call('get_job', { job_id: started.job_id, wait_secs: 60 }) : started;
const textOf = ({ parts }: Fields = {}) => parts.map(({ title, text }: Fields) => `${title}\n${text}`).join('\n');
const askedIn = (session: string) =>
  installation.audit().filter((line) => line.session === session && line.outcome === 'asked');

test('the audit log has the file that approved code imports, and a restart is reported by one result only', async () => {
  const agent = all.in('imported');
  const allowed = async (code: string): Promise<Fields> => {
    const started = await agent.python(code);
    await decide((await waiting('imported', 1))[0]);
    return outcomeOf(started);
  };
  await agent.write('helper.py', 'print("from the helper")');
  expect(await allowed('import helper')).toMatchObject({ stdout: 'from the helper\n' });
  expect(installation.audit().find(({ code }) => code === 'import helper')?.files).toContain('from the helper');
  await bob('sessions/imported/stop?owner=ann', {});
  expect([(await allowed('1')).state_lost, (await allowed('2')).state_lost]).toEqual([true, false]);
});

test('steps that are allowed last to first run first to last, and each is one question with its install in it', {
  tags: 'smoke',
}, async () => {
  const agent = all.in('sum');
  await agent.write('start.py', 'total = 1');
  const started = [
    await agent.call('write_file', { path: 'start.py', content: 'total = 100' }),
    await agent.python('from start import total'),
    await agent.call('write_file', { path: 'less.py', content: 'less = 30' }),
    await agent.python('import less, stranger; total = total - less.less', { dependencies: ['stranger'] }),
    await agent.python('total = total * 2'),
    await agent.python('print(total)'),
  ];
  const requests = await waiting('sum', 5);
  expect(textOf(requests[0])).toContain('-total = 1\n');
  expect(textOf(requests[2])).toMatch(
    /install its-own 1\.0, stranger 1\.0\. Not on the trusted[^]*an earlier call writes a file\n"less\.py"\nless = 30/,
  );
  for (const request of requests.slice(1).reverse()) await decide(request);
  await expect
    .poll(async () => (await agent.call('get_job', { job_id: started[5]?.job_id })).text)
    .toContain('has been allowed, and waits for an earlier call, write_file start.py');
  expect(await agent.read('start.py')).toBe('total = 1');
  await decide(requests[0]);
  expect(await outcomeOf(started[5] as Fields)).toMatchObject({ status: 'ok', stdout: '140\n' });
  expect(askedIn('sum')).toHaveLength(5);
});

test('what follows a denied step is asked again and says why, even if it was allowed or needed no yes', {
  tags: 'smoke',
}, async () => {
  const agent = all.in('backup');
  await agent.write('original', 'only copy');
  await agent.shell('cp original backup');
  const [removal, edit] = [
    await agent.call('delete_file', { path: 'original' }),
    await agent.call('write_file', { path: 'note', content: 'done' }),
  ];
  const [copy, remove] = await waiting('backup', 2);
  await decide(remove);
  await decide(copy, false);
  const again = await waiting('backup', 2);
  for (const request of again) expect(textOf(request)).toContain('execute_shell (cp original backup) was denied.');
  expect(await bob(`approvals/${remove?.id}/state`)).toMatchObject({ state: 'allowed', next: again[0]?.id });
  await decide(again[0], false);
  await expect.poll(async () => (await listed('backup'))[0]?.id).not.toMatch(again[1]?.id);
  await decide((await waiting('backup', 1))[0]);
  expect([(await outcomeOf(removal)).error.code, (await outcomeOf(edit)).status]).toEqual([
    'confirmation_declined',
    'ok',
  ]);
  expect(await agent.read('original')).toBe('only copy');
});

test('a file that someone else changes after the yes is shown anew, and both answers are in the audit log', async () => {
  const agent = all.in('changed');
  await agent.python('1');
  await agent.call('write_file', { path: 'other.py', content: 'value = "shown"' });
  const started = await agent.python('import other; other.value');
  const [first, before] = await waiting('changed', 2);
  await decide(before);
  expect(
    (await (await consoleAs(installation, 'ann'))('sessions/changed/upload?name=site.py', 'slipped = "in"')).http,
  ).toBe(200);
  await decide(first);
  const [anew] = await waiting('changed', 1);
  expect(textOf(anew)).toMatch(
    /^This call was allowed once, and has not run[^]*site\.py[^]*slipped = "in"[^]*\nEffect/,
  );
  await decide(anew);
  expect((await outcomeOf(started)).result).toBe("'shown'");
  const yes = installation
    .audit()
    .filter(({ outcome, question }) => outcome === 'allowed' && [first?.digest, anew?.digest].includes(question));
  expect(yes).toHaveLength(2);
});

test('every tool that can wait answers with its link, and stopping the session withdraws its requests', async () => {
  const agent = all.in('tools');
  const installing = await agent.call('install_packages', { packages: ['stranger'] });
  await decide((await waiting('tools', 1))[0]);
  await outcomeOf(installing);
  for (const [tool, args] of [
    ['uninstall_packages', { packages: ['stranger'] }],
    ['undo', {}],
    ['reset_session', {}],
    ['delete_session', {}],
  ] as const) {
    const started = await agent.call(tool, args);
    const [request] = await waiting('tools', 1);
    expect(started).toMatchObject({ status: 'running', text: expect.stringContaining(`#/approvals/${request?.id}`) });
    await bob('sessions/tools/stop?owner=ann', {});
    expect([(await outcomeOf(started)).status, await listed('tools')]).toEqual(['cancelled', []]);
    expect((await decide(request)).error.message).toContain('been withdrawn');
  }
  const [behind, deleting] = [await agent.python('1'), await agent.call('delete_session')];
  await decide((await waiting('tools', 2))[1]);
  expect([(await outcomeOf(deleting)).status, (await outcomeOf(behind)).status]).toEqual(['ok', 'cancelled']);
});

test("an approver's dry run has every change, and the audit log says what an approved run deleted", async () => {
  const agent = all.in('many');
  const making = await agent.python("for n in range(150): open(f'old-{n}', 'w').close()");
  await decide((await waiting('many', 1))[0]);
  await outcomeOf(making);
  const code = "import os\nfor n in range(150): os.remove(f'old-{n}'); open(f'new-{n}', 'w').write('line\\n' * 60)";
  const started = await agent.python(code, { dependencies: ['stranger'] });
  const [request] = await waiting('many', 1);
  const { result } = await bob(`approvals/${request?.id}/dry-run`, {});
  expect([result.changes.deleted.length, result.diffs.length, result.diffs[0].diff.split('+line').length]).toEqual([
    150, 150, 61,
  ]);
  expect(result.notices.join()).toContain('This code needs stranger, and a dry run installs nothing');
  await decide(request);
  await outcomeOf(started);
  expect((await decide(request, false)).error.message).toContain('bob has allowed it, and it has run');
  await expect
    .poll(async () => (await bob('audit?session=many&text=old-+remove')).entries)
    .toMatchObject([{ code, outcome: 'allowed' }]);
  await expect
    .poll(async () => (await bob('audit?session=many&text=old-10')).entries)
    .toMatchObject([{ deleted: { length: 100 }, deleted_count: 150, outcome: 'ok' }]);
});

test("a step whose turn comes during an approver's dry run waits for that", async () => {
  const agent = all.in('tried');
  const started = await agent.python('6 * 7');
  await agent.python('import time; time.sleep(3)');
  const [first, second] = await waiting('tried', 2);
  const trial = bob(`approvals/${second?.id}/dry-run`, {});
  await sleep(1000);
  await decide(first);
  expect([(await outcomeOf(started)).result, (await trial).result.status]).toEqual(['42', 'ok']);
});

const call = fc.record({
  kind: fc.constantFrom('inline', 'inline', 'shell', 'subprocess', 'append'),
  fate: fc.constantFrom('allow', 'allow', 'allow', 'deny', 'cancel'),
});
const rounds = fc.record({
  calls: fc.array(call, { minLength: 3, maxLength: 7 }),
  picks: fc.array(fc.nat(200), { minLength: 40, maxLength: 40 }),
});

test.for(fc.sample(fc.noBias(rounds), Number(process.env.ROUNDS ?? 8)).map((each, n) => ({ ...each, n })))(
  'random answers give what running the allowed calls in order gives ($n)',
  async ({ calls, picks, n }) => {
    const [session, started] = [`random-${n}`, [] as Fields[]];
    const agent = all.in(session);
    await agent.write('log', '');
    for (const [at, { kind }] of calls.entries()) {
      const code = `open('log', 'a').write('${at}') # call-${at}`;
      if (kind === 'append')
        started.push(await agent.call('write_file', { path: 'log', content: `${at}`, append: true }));
      else
        started.push(
          await (kind === 'shell'
            ? agent.shell(`printf ${at} >>log # call-${at}`)
            : agent.python(code, { mode: kind })),
        );
    }
    const ended = Promise.all(started.map(outcomeOf));
    const [isOver, expected] = [() => Promise.race([ended, sleep(0)]), new Set<number>()];
    for (let turn = 0; !(await isOver()); turn++) {
      const [open, pick] = [await listed(session), picks[turn % picks.length] ?? 0];
      const request = open.length > 0 && (await bob(`approvals/${open[pick % open.length]?.id}`));
      await sleep(pick);
      if (!request) continue;
      const at = Number(
        /\nCode\n.*call-(\d)|\nCommand\n.*call-(\d)|\nAdded to its end\n(\d)/.exec(textOf(request))?.slice(1).join(''),
      );
      if (calls[at]?.fate === 'cancel') await agent.must('cancel_job', { job_id: started[at]?.job_id });
      else await decide(request, calls[at]?.fate === 'allow');
    }
    // A write is asked about only if a call before it has come to nothing.
    for (const [at, { kind, fate }] of calls.entries())
      if (fate === 'allow' || (kind === 'append' && expected.size === at)) expected.add(at);
    expect(await agent.read('log'), JSON.stringify(calls)).toBe([...expected].join(''));
    expect((await ended).map(({ status }) => status === 'ok')).toEqual(calls.map((_, at) => expected.has(at)));
  },
);
