// @module-tag slow
import { join } from 'node:path';
import {
  getToolUiResourceUri,
  isToolVisibilityAppOnly,
  isToolVisibilityModelOnly,
} from '@modelcontextprotocol/ext-apps/app-bridge';
import axe from 'axe-core';
import { build } from 'esbuild';
import type { FrameLocator, Page } from 'playwright-core';
import { beforeAll, expect, test } from 'vitest';
import { type Agent, eras, type Fields } from '../support/agent.ts';
import { newPage } from '../support/browser.ts';
import { Installation } from '../support/installation.ts';
import { listen } from '../support/servers.ts';

const installation = new Installation();
const called: string[] = [];
let agent: Agent;
let page: Page;

beforeAll(async () => {
  agent = (await installation.serve({ showsApps: true })).in('work');
  const { outputFiles } = await build({
    entryPoints: [join(import.meta.dirname, 'chat-host.js')],
    bundle: true,
    write: false,
  });
  page = await newPage({ viewport: { width: 360, height: 800 } });
  await page.goto((await listen((_, response) => response.end('<!doctype html><body style="margin: 0">'))).url);
  await page.exposeFunction(
    'callTool',
    (params: Fields) => (called.push(params.name), agent.client.callTool(params as never)),
  );
  await page.addScriptTag({ content: outputFiles[0]?.text });
});

async function shown(given: Fields = {}): Promise<FrameLocator> {
  const input = { session: 'work', ...given };
  const tool = (await agent.client.listTools()).tools.find(({ name }) => name === 'show');
  const { contents } = await agent.client.readResource({ uri: getToolUiResourceUri(tool ?? {}) ?? '' });
  const result = await agent.client.callTool({ name: 'show', arguments: input });
  await page.evaluate((args) => (globalThis as any).showCard(...args), [(contents[0] as Fields).text, input, result]);
  return page.frameLocator('iframe');
}

const screenshot = async (name: string) =>
  process.env.SCREENSHOTS &&
  page.screenshot({ path: join(process.env.SCREENSHOTS, `card-${name}.png`), fullPage: true });

test.each(eras)('only a client that declares the extension has it, and its card may only read (%s)', async (era) => {
  const [plain, withApps] = [await installation.serve({ era }), await installation.serve({ era, showsApps: true })];
  const usual = (await plain.client.listTools()).tools;
  expect(usual.filter(({ name, _meta }) => /^show|card/.test(name) || _meta)).toEqual([]);
  await expect(plain.call('show')).rejects.toThrow('MCP Apps');
  const { tools } = await withApps.client.listTools();
  expect(tools).toHaveLength(usual.length + 2);
  const callable = tools.filter((tool) => !isToolVisibilityModelOnly(tool));
  expect(callable.map((tool) => [isToolVisibilityAppOnly(tool), tool.annotations?.readOnlyHint])).toEqual([
    [true, true],
  ]);
});

test("a card has the last execution's plot and table, which sorts and scrolls, in the host's theme", {
  tags: ['smoke'],
}, async () => {
  expect((await agent.call('show')).error.code).toBe('nothing_to_show');
  await agent.value(`import pandas as pd
table = pd.DataFrame({'city': ['Oslo', 'a|b', '<b>x</b>'], 'sales': [636.354362218, 90, -7], **{f'more {n}': 123456.789 for n in range(8)}})
table.plot(y='sales'); table`);
  await agent.python('print("only tried")', { dry_run: true });
  expect((await agent.must('show')).shown).toContain('its output and tables, 1 picture(s)');
  const card = await shown();
  const cities = () => card.locator('tbody td:nth-child(2)').allTextContents();
  await expect.poll(cities).toEqual(['Oslo', 'a|b', '<b>x</b>']);
  await card.getByRole('button', { name: 'sales' }).press('Enter');
  await expect.poll(cities).toEqual(['<b>x</b>', 'a|b', 'Oslo']);
  expect(await card.locator('.data > div').evaluate((box) => box.scrollWidth > box.clientWidth)).toBe(true);
  await expect.poll(() => card.locator('img').evaluate((img: any) => img.naturalWidth)).toBeGreaterThan(100);
  const background = () =>
    card.locator('body').evaluate((body: any) => body.ownerDocument.defaultView.getComputedStyle(body).backgroundColor);
  expect(await background()).toBe('rgb(255, 255, 255)');
  await page.evaluate("bridge.setHostContext({ theme: 'dark' })");
  await expect.poll(background).toBe('rgb(28, 32, 36)');
  const frame = page.frames()[1];
  await frame?.evaluate(axe.source);
  const found = await frame?.evaluate<axe.AxeResults>("axe.run('main', { iframes: false })");
  expect([
    found?.violations.map(({ id }) => id),
    await frame?.evaluate('document.documentElement.scrollWidth'),
  ]).toEqual([[], 360]);
  await screenshot('table');
});

test('plotly charts are interactive, with no network', async () => {
  await agent.must('install_packages', { packages: ['plotly'], confirm: true });
  await agent.value(`import plotly.express as px
px.bar(x=['north', 'south'], y=[3, 7]).show()
px.scatter(x=range(2000), y=range(2000), title='Many')`);
  const card = await shown();
  const chart = card.frameLocator('iframe >> nth=0');
  await chart.locator('.point path').last().hover({ force: true });
  await chart.getByText('x=south').waitFor();
  const many = card.frameLocator('iframe >> nth=1');
  await many.getByText('Many').waitFor();
  await many.locator('canvas').first().waitFor({ state: 'attached' });
  await page.evaluate("bridge.setHostContext({ theme: 'dark' })");
  await expect.poll(() => chart.locator('.main-svg').first().getAttribute('style')).toContain('28, 32, 36');
  await screenshot('plotly');
});

test('named files are shown and saved after a restart, and what a sandbox made calls no tool', {
  tags: ['smoke', 'promise-28'],
}, async () => {
  let reached = 0;
  const { url } = await listen((_, response) => (reached++, response.end()));
  const message = JSON.stringify({
    jsonrpc: '2.0',
    id: 1,
    method: 'tools/call',
    params: { name: 'delete_session', arguments: {} },
  });
  const script = `<script>for (const to of [parent, top]) to.postMessage(${message}, '*'); fetch('${url}')</script>`;
  await agent.write('report.html', `<h1>Report</h1><img src="${url}">${script}`);
  await agent.write('notes.md', `# Notes\n\n[a link](${url}) ![](${url}) ${script}`);
  await agent.write('drawing.svg', `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">${script}</svg>`);
  await agent.write('excel.csv', '\ufeffsep=;\r\nname;price\r\n"Zoë; Ltd";1,50\r\n');
  await agent.value("import os; open('data.bin', 'wb').write(os.urandom(2_000_000))");
  const digest = await agent.value("import hashlib; hashlib.sha256(open('data.bin', 'rb').read()).hexdigest()");
  await agent.client.close();
  agent = (await installation.serve({ showsApps: true })).in('work');
  expect((await agent.call('show', { paths: ['missing'] })).error.code).toBe('not_found');
  const card = await shown({ paths: ['report.html', 'notes.md', 'drawing.svg', 'excel.csv', 'data.bin'] });
  await card.frameLocator('iframe').getByRole('heading', { name: 'Report' }).waitFor();
  await card.getByRole('heading', { name: 'Notes' }).waitFor();
  await card.getByRole('cell', { name: 'Zoë; Ltd' }).waitFor();
  await card.getByText('is a binary file').waitFor();
  await card.getByRole('button', { name: 'Save data.bin' }).click();
  await page.waitForFunction('window.saved');
  const { uri, blob } = await page.evaluate<Fields>('saved');
  expect([uri, (await import('node:crypto')).hash('sha256', Buffer.from(blob, 'base64'))]).toEqual([
    'file:///data.bin',
    digest,
  ]);
  expect([reached, await card.locator('a').count(), [...new Set(called)]]).toEqual([0, 0, ['read_for_card']]);
  await screenshot('files');
});
