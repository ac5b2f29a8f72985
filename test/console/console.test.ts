// @module-tag slow
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { beforeAll, describe, expect, test } from 'vitest';
import { formatRecord, sessionKey } from '../../src/sandbox/registry.ts';
import { writeWhole } from '../../src/base/files.ts';
import type { Agent } from '../support/agent.ts';
import { click, expectFit, newPage, shows } from '../support/browser.ts';
import { folderWith } from '../support/cleanup.ts';
import { desktopConsole, signedInBy } from '../support/console.ts';
import { connectTo, HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';
import { logIn, TestProvider } from '../support/provider.ts';
import { freePort, listen } from '../support/servers.ts';

describe('on a desktop', () => {
  const installation = new Installation();
  let agent: Agent;
  let page: Page;
  let link: string;
  const complaints: string[] = [];
  beforeAll(async () => {
    link = await desktopConsole(installation);
    page = await signedInBy(link);
    page.on('pageerror', ({ message }) => complaints.push(message));
    agent = (await installation.serve()).in('work');
  });

  test('a link signs in once, and a session of a stdio server appears, with its calls as they run', {
    tags: 'smoke',
  }, async () => {
    const late = await newPage();
    await late.goto(link);
    await shows(late, 'This link has been used');
    await shows(page, 'No sessions yet');
    await agent.write('notes.txt', 'first\n');
    await shows(page, /of 2 GB/);
    await expectFit(page);
    await click(page, 'work');
    const running = agent.python("import time; print('<img src=x> so far'); time.sleep(300)");
    await page.locator('pre.output', { hasText: '<img src=x> so far' }).waitFor();
    await click(page, 'Cancel');
    expect(await running).toMatchObject({ status: 'cancelled', text: expect.stringContaining('user cancelled') });
    await agent.value(
      "import matplotlib.pyplot as p; p.plot([1, 3]); open('notes.txt', 'a').write('second\\n'); x = 1",
    );
    await expect
      .poll(() => page.locator('img').evaluateAll((all) => all.map((each: any) => each.naturalWidth > 0)))
      .toEqual([true]);
    await click(page, 'Diff');
    await shows(page, '+second');
    await expectFit(page);
  });

  test('going back previews first, works by keyboard, and is told to the model', {
    tags: ['smoke', 'promise-26'],
  }, async () => {
    await page.getByRole('button', { name: 'Go back to before this' }).first().press('Enter');
    await shows(page, /Would go back.*overwrite notes.txt/);
    expect(await agent.read('notes.txt')).toBe('first\nsecond\n');
    await expectFit(page);
    await agent.write('meanwhile.txt', 'unseen');
    await click(page, 'Go back');
    await shows(page, 'nothing was done');
    await shows(page, /Would go back.*delete meanwhile.txt/);
    expect(await agent.read('meanwhile.txt')).toBe('unseen');
    await page.getByRole('button', { name: 'Go back', exact: true }).press('Enter');
    await page.getByRole('dialog').waitFor({ state: 'detached' });
    expect(await agent.python("['x' in dir(), open('notes.txt').read()]")).toMatchObject({
      result_json: [false, 'first\n'],
      text: expect.stringContaining('In the console, the user'),
    });
  });

  test("files are browsed, uploaded and downloaded, and a sandbox's page reaches nothing", {
    tags: ['smoke', 'promise-22'],
  }, async () => {
    let reached = 0;
    const { url } = await listen((_, response) => (reached++, response.end()));
    const script = `let seen; try { seen = parent.document.title } catch { seen = 'shut out' }; document.write(seen); fetch('${url}').catch(() => {}); setTimeout(() => location = '${url}', 500)`;
    await agent.write('a b/page #1.html', `<p>Report</p><img src="${url}"><script>${script}</script>`);
    await click(page, 'Files');
    await page
      .locator('input[type=file]')
      .first()
      .setInputFiles(join(folderWith({ 'é & +.csv': 'a,b' }), 'é & +.csv'));
    await shows(page, '1 file has arrived');
    await expectFit(page);
    expect(await agent.call('read_file', { path: 'é & +.csv' })).toMatchObject({
      content: 'a,b',
      notices: [expect.stringContaining('é & +.csv')],
    });
    await click(page, 'é & +.csv');
    await page.getByRole('columnheader', { name: 'b' }).waitFor();
    const [download] = await Promise.all([page.waitForEvent('download'), click(page, 'Download')]);
    expect([download.suggestedFilename(), readFileSync(await download.path(), 'utf8')]).toEqual(['é & +.csv', 'a,b']);
    for (const name of ['workspace', 'a b/', 'page #1.html']) await click(page, name);
    expect(await page.frameLocator('iframe').locator('body').innerText()).toBe(`Report\n\nIt is shown without ${url}.`);
    await click(page, 'Run its scripts');
    await page.frameLocator('iframe').getByText('shut out').waitFor();
    await page.waitForTimeout(1500);
    expect(reached).toBe(0);
  });

  test('the audit log is searched and exported, and says whether it verifies', async () => {
    await agent.call('read_file', { path: '=1+1' });
    await click(page, 'Audit');
    await shows(page, 'The audit log verifies');
    await expectFit(page);
    await page.getByLabel('Text').fill('=1+1');
    await expect.poll(() => page.locator('tbody tr').count()).toBe(1);
    const [download] = await Promise.all([page.waitForEvent('download'), click(page, 'Export as CSV')]);
    expect(readFileSync(await download.path(), 'utf8')).toMatch(/^\ufeff"time".*\r\n.*"'=1\+1".*\r\n$/);
  });

  test('a session is forked, stopped and deleted', async () => {
    for (const name of ['Sessions', 'Fork work', 'Fork']) await click(page, name);
    await page.getByRole('heading', { name: 'work-fork', exact: true }).waitFor();
    await shows(page, 'matplotlib');
    for (const name of ['Stop work-fork', 'Stop']) await click(page, name);
    await shows(page, 'stopped');
    for (const name of ['Delete work-fork', 'Delete']) await click(page, name);
    await shows(page, '1 session,');
    expect((await agent.must('list_sessions')).sessions).toHaveLength(1);
  });

  test('among 500 sessions and 5,000 calls the page stays small, and it says when the server has gone', async () => {
    for (let at = 0; at < 499; at++) {
      const record = {
        owner: 'local',
        name: `s${at}`,
        environment: 'default',
        volume: 'none',
        created: 0,
        last_used: Date.now() - 1e6,
      };
      writeWhole(
        join(installation.stateDir, 'sessions', `${sessionKey('local', record.name)}.json`),
        formatRecord(record),
      );
    }
    await page.getByLabel('Filter sessions').fill('');
    await shows(page, '500 sessions');
    const elements = () => page.locator('*').count();
    expect(await elements()).toBeLessThan(2000);
    await click(page, 'work');
    for (let at = 1; at <= 5000; at++)
      await agent.client.callTool({ name: 'execute_python', arguments: { code: `${at} * 2`, session: 'work' } });
    await page.locator('pre.output', { hasText: /^10000$/ }).waitFor();
    expect(await elements()).toBeLessThan(2500);
    const shown = await page.locator('.call').count();
    await click(page, 'Show earlier calls');
    await page.locator('pre.output', { hasText: new RegExp(`^${2 * (5000 - shown)}$`) }).waitFor();
    await page.context().setOffline(true);
    await shows(page, 'The server does not answer.');
    expect(complaints).toEqual([]);
  });
});

test("a second person follows the request's link, signs in with the provider, tries it and allows it", async () => {
  const port = await freePort();
  const provider = await TestProvider.start(`http://127.0.0.1:${port}`, { bob: ['security'] });
  const policy = {
    preset: 'strict',
    oidc: { ...provider.policy, scopes: ['python'] },
    groups: { security: { approver: true } },
    approvals: { by: 'console', second_person: true },
  };
  const installation = new Installation({ PYMCP_TOKENS: tokensOf('ci') }, policy);
  const server = await HttpServer.start(installation, { port });
  const agent = await connectTo(server.origin, await provider.mint('ann'));
  await agent.write('notes.txt', 'first\n');
  const { job_id, text } = await agent.python(
    "with open('notes.txt', 'a') as f:\n    f.write('second\\n')  # <b>\u202e",
  );
  const visit = async (name: string) => {
    const page = await newPage();
    await page.goto(/http\S+/.exec(text)?.[0] ?? '');
    if (name === 'ann') await expectFit(page);
    await click(page, 'Sign in with your company');
    await logIn(page, name);
    await shows(page, '<b>⟨U+202E⟩');
    return page;
  };
  await shows(await visit('ann'), 'A second person has to decide');
  const bob = await visit('bob');
  await click(bob, 'Dry run');
  await shows(bob, '+second');
  await expectFit(bob);
  await click(bob, 'Allow');
  expect((await agent.call('get_job', { job_id, wait_secs: 100 })).status).toBe('ok');
  expect(installation.audit()).toContainEqual(
    expect.objectContaining({ principal: 'oidc:ann', approver: 'oidc:bob', approver_name: 'bob@corp.example' }),
  );
  await bob.goto(`${server.origin}/console/callback?code=x&state=y`);
  await shows(bob, 'not begun in this browser');
  await bob.getByLabel('Token').fill(tokenOf('ci'));
  await click(bob, 'Sign in with a token');
  await shows(bob, 'No sessions yet');
  await click(bob, 'Sign out');
  await bob.getByLabel('Token').waitFor();
});
