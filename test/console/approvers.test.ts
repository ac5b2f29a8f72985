// @module-tag slow
// An approver and an auditor at the console, in a browser, with a provider's sign-in.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Page } from 'playwright-core';
import { beforeAll, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { click, expectFit, newPage, shows } from '../support/browser.ts';
import { connectTo, HttpServer, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';
import { logIn, TestProvider } from '../support/provider.ts';
import { freePort, listen } from '../support/servers.ts';

const announced: Fields[] = [];
const GROUPS = {
  ann: ['staff'],
  bob: ['staff', 'security'],
  cy: ['staff', 'security'],
  di: ['staff', 'compliance'],
  eve: [],
};
let installation: Installation;
let provider: TestProvider;
let origin: string;
let agent: Agent;
let bob: Page;

async function visit(name: string, route = ''): Promise<Page> {
  const page = await newPage();
  await page.goto(`${origin}/console${route}`);
  await click(page, 'Sign in with your company');
  await logIn(page, name);
  return page;
}

beforeAll(async () => {
  const port = await freePort();
  const hook = await listen(
    (request, response) => void text(request).then((body) => (announced.push(JSON.parse(body)), response.end())),
  );
  origin = `http://127.0.0.1:${port}`;
  provider = await TestProvider.start(origin, GROUPS);
  installation = new Installation(
    { PYMCP_TOKENS: tokensOf('ci') },
    {
      preset: 'strict',
      oidc: { ...provider.policy, scopes: ['python'], allow_groups: ['staff'] },
      groups: { security: { approver: true, operator: true }, compliance: { auditor: true } },
      approvals: { by: 'console', second_person: true, webhook: hook.url },
    },
  );
  await HttpServer.start(installation, { port });
  agent = await connectTo(origin, await provider.mint('ann', { preferred_username: 'Ann Lée' }));
  bob = await visit('bob');
});

const outcomeOf = ({ job_id }: Fields) => agent.call('get_job', { job_id, wait_secs: 200 });
const rows = (page: Page) => page.locator('tbody tr');

test("a session's steps are grouped under a name, and are allowed together by keyboard", {
  tags: 'smoke',
}, async () => {
  await agent.write('Old "Data".csv', 'x');
  const started = [];
  for (const code of [
    'total = 2',
    `import os; os.remove('Old "Data".csv')\n${'# padding\n'.repeat(60)}total *= 21`,
    'total',
  ])
    started.push(await agent.python(code));
  await click(bob, 'Approvals 3');
  await shows(bob, 'Ann Lée oidc:ann');
  expect(await rows(bob).allInnerTexts()).toEqual(
    [/1\..*total = 2/s, /2\..*os\.remove/s, /3\./].map((each) => expect.stringMatching(each)),
  );
  expect(announced[0]).toMatchObject({ name: 'Ann Lée', text: expect.stringContaining('Ann Lée') });
  await expectFit(bob);
  await click(bob, 'Review all 3');
  await shows(bob, 'total *= 21');
  await expectFit(bob);
  await bob.getByRole('button', { name: 'Allow the 3 shown' }).press('Enter');
  expect((await outcomeOf(started[2] as Fields)).result).toBe('42');
  await expect.poll(() => bob.getByText('Its call: ok').count()).toBe(3);
  await click(bob, 'Sessions');
  await click(bob, 'Stop default');
  await shows(bob, 'Stop default of Ann Lée (oidc:ann)?');
  await click(bob, 'Stop');
  await shows(bob, 'stopped');
});

test("a request's page follows another person's answer, and the list keeps the reason", async () => {
  await agent.write('kept', 'x');
  const route = /#\/approvals\/\S+/.exec((await agent.call('delete_file', { path: 'kept' })).text)?.[0];
  const cy = await visit('cy', route);
  await bob.goto(`${origin}/console${route}`);
  await click(bob, 'Dry run');
  await shows(bob, 'Its dry run');
  await bob.setViewportSize({ width: 360, height: 800 });
  const [deny, allow] = await Promise.all(
    ['Deny', 'Allow'].map((name) => bob.getByRole('button', { name }).boundingBox()),
  );
  expect((allow?.x ?? 0) - (deny?.x ?? 0) - (deny?.width ?? 0)).toBeGreaterThanOrEqual(20);
  await cy.getByLabel('a reason').fill('Still needed.');
  await click(cy, 'Deny');
  await shows(bob, /Denied by cy@corp\.example.*Still needed/);
  expect(await bob.getByRole('button', { name: 'Allow' }).count()).toBe(0);
  await click(bob, 'See all requests');
  await shows(bob, 'denied Still needed.');
  await expectFit(bob);
});

test('an auditor finds what an approved run deleted, by an address with the filters in it, and can do nothing else', async () => {
  const di = await visit('di', `#/audit?${new URLSearchParams({ text: '"data".CSV', person: 'ann lée' }).toString()}`);
  await shows(di, 'deleted Old "Data".csv');
  await di.locator('summary', { hasText: 'code import os' }).click();
  await di.locator('details[open] pre', { hasText: 'total *= 21' }).waitFor();
  await expectFit(di);

  await di.getByLabel('Text').fill('kept');
  await di.getByLabel('Outcome').fill('denied');
  await expect
    .poll(() => rows(di).allInnerTexts())
    .toEqual([expect.stringMatching(/denied.*cy@corp\.example.*Still needed/s)]);
  await di.getByLabel('Outcome').fill('ok');
  await expect
    .poll(() => rows(di).filter({ hasText: 'delete_file' }).allInnerTexts())
    .toEqual([expect.stringMatching(/dry run.*tried by bob/s)]);
  await di.getByLabel('Text').fill('"sessions stop"');
  await expect.poll(() => rows(di).allInnerTexts()).toEqual([expect.stringContaining('bob@corp.example')]);
  await di.getByLabel('Until').fill('2020-01-01T09:30');
  await shows(di, 'No line matches');
  await di.reload();
  expect([await di.getByLabel('Until').inputValue(), await di.getByLabel('Person').inputValue()]).toEqual([
    '2020-01-01T09:30',
    'ann lée',
  ]);

  await agent.python('1');
  for (const [tab, words] of [
    ['Approvals', 'Nothing is waiting'],
    ['Sessions', 'No sessions yet'],
  ] as const) {
    await click(di, tab);
    await shows(di, words);
  }

  const file = join(installation.stateDir, 'audit', '00000001.jsonl');
  await click(di, 'Audit');
  await shows(di, 'The audit log verifies');
  writeFileSync(file, readFileSync(file, 'utf8').replace('Still needed.', 'Not needed at all.'));
  await di.getByLabel('Text').fill('delete_file');
  await shows(di, 'The audit log is broken');
  expect(await rows(di).filter({ hasText: 'fails verification' }).allInnerTexts()).toEqual([
    expect.stringContaining('Not needed'),
  ]);
  const [download] = await Promise.all([di.waitForEvent('download'), click(di, 'Export as CSV')]);
  const csv = readFileSync(await download.path(), 'utf8');
  expect(csv).toMatch(
    /"dry_run","verified","verdict".*"Ann Lée","[^"]*","true","yes","The audit log is broken.*"denied".*"false","failed"/s,
  );
});

test('after signing out or being refused, the next sign-in asks who it is', async () => {
  const page = await visit('eve');
  await shows(page, 'eve@corp.example is in none of the groups');
  await click(page, 'Sign in with your company');
  await logIn(page, 'bob');
  await shows(page, 'bob@corp.example');

  await page.route('**/sign-out', (route) => route.abort(), { times: 1 });
  await click(page, 'Sign out');
  await shows(page, 'You are still signed in');
  await click(page, 'Sign out');
  await click(page, 'Sign in with your company');
  await logIn(page, 'cy');
  await shows(page, 'cy@corp.example');
  expect(installation.audit().filter(({ event }) => event === 'login')).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ outcome: 'refused', principal: 'oidc:eve', principal_name: 'eve@corp.example' }),
      expect.objectContaining({ outcome: 'signed_out', principal: 'oidc:bob' }),
    ]),
  );
});

test('two tabs can sign in at once, and both go on working', async () => {
  const first = await newPage();
  const tabs = [first, await first.context().newPage()];
  for (const tab of tabs) {
    await tab.goto(`${origin}/console`);
    await click(tab, 'Sign in with your company');
  }
  for (const tab of tabs) {
    await logIn(tab, 'bob');
    await shows(tab, 'bob@corp.example');
  }
  for (const tab of tabs) {
    await click(tab, 'Audit');
    await shows(tab, /The audit log (verifies|is broken)/);
  }
});

test("a provider's time-out is worded for people", async () => {
  provider.stallsAt = '/token';
  await shows(await visit('bob'), 'the provider did not answer within 5 seconds');
});
