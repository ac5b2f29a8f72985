// @module-tag slow
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { beforeAll, beforeEach, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { click, expectFit, shows } from '../support/browser.ts';
import { folderWith } from '../support/cleanup.ts';
import { desktopConsole, signedInBy } from '../support/console.ts';
import { pdf } from '../support/documents.ts';
import { Installation, type StdioServer } from '../support/installation.ts';
import { saved } from '../support/variables.ts';

const installation = new Installation();
const complaints: string[] = [];
let server: StdioServer;
let agent: Agent;
let page: Page;
beforeAll(async () => {
  page = await signedInBy(await desktopConsole(installation));
  page.on('pageerror', ({ message }) => complaints.push(message));
});
beforeEach(async () => {
  server = await installation.start();
  agent = server.agent.in('work');
});

const go = (route: string) => page.evaluate(`location.hash = ${JSON.stringify(`#/sessions/${route}`)}`);
const focused = () => page.evaluate('document.activeElement.ariaLabel ?? document.activeElement.innerText');
const cards = () =>
  page
    .locator('.call:not(:has-text("dry run"))')
    .evaluateAll((all) =>
      all.map((card: any) => [...card.querySelectorAll('h2, .status')].map((each) => each.textContent).join(' ')),
    );

/** A real drag from the file manager, onto the page's top corner. */
async function drop(...files: string[]): Promise<void> {
  const browser = await page.context().newCDPSession(page);
  for (const type of ['dragEnter', 'dragOver', 'drop'] as const)
    await browser.send('Input.dispatchDragEvent', {
      type,
      x: 5,
      y: 5,
      data: { items: [], files, dragOperationsMask: 1 },
    });
}

test("tables, undone calls and an undo's own undo read the same live and after a restart", {
  tags: ['smoke'],
}, async () => {
  await agent.value(
    "import pandas as pd\ntable = pd.DataFrame({f'column {n}': [636.354362218, 2] for n in range(9)}); print(table); table",
  );
  await saved(agent);
  await agent.value("x = 1; open('a.txt', 'w').close()");
  await shows(page, "x = 1; open('a.txt', 'w').close() (wrote a.txt)");
  await click(page, 'work');
  await click(page, 'Go back to before this');
  await shows(page, /Would go back.*delete a.txt/);
  await click(page, 'Cancel');
  await expect.poll(focused).toBe('Go back to before this');
  await page.keyboard.press('Enter');
  await click(page, 'Go back');
  const expected = ['undo ok', 'execute_python ok undone', 'execute_python ok'];
  await expect.poll(cards).toEqual(expected);
  await server.agent.client.close();
  await server.ended;
  await page.reload();
  await expect.poll(cards).toEqual(expected);
  await page.setViewportSize({ width: 360, height: 800 });
  const number = await page.getByRole('cell', { name: '636.354362218' }).first().boundingBox();
  expect(number?.height).toBeLessThan(35);
  expect(
    await page
      .locator('.data > div, .aligned')
      .evaluateAll((all) => all.map((box) => box.scrollWidth > box.clientWidth)),
  ).toEqual([true, true]);
  const heights = await page.getByRole('button').evaluateAll((all) => all.map((each: any) => each.offsetHeight));
  expect(Math.min(...heights)).toBeGreaterThanOrEqual(44);
  await expectFit(page);
  for (const name of ['Go back to before this', 'Go back']) await click(page, name);
  await expect.poll(cards).toEqual(['undo ok', 'undo ok undone', 'execute_python ok', 'execute_python ok']);
  agent = (await installation.serve()).in('work');
  expect(await agent.value("import os; [x, os.listdir().count('a.txt')]")).toEqual([1, 1]);
  const [download] = await Promise.all([page.waitForEvent('download'), click(page, 'Download as a notebook')]);
  expect([download.suggestedFilename(), JSON.parse(readFileSync(await download.path(), 'utf8')).cells.length]).toEqual([
    'work.ipynb',
    4,
  ]);
  await expect.poll(async () => (await cards())[0]).toBe('export_notebook ok');
});

test('a dropped folder goes on arriving on another tab, with its empty folders, and is one card', {
  tags: ['smoke'],
}, async () => {
  const folder = folderWith(Object.fromEntries(Array.from({ length: 260 }, (_, at) => [`data/${at}.txt`, 'new'])));
  mkdirSync(join(folder, 'data/empty/inner'), { recursive: true });
  const before = await cards();
  await drop(join(folder, 'data'));
  await shows(page, /Uploading: \d+ of 261/);
  await click(page, 'Audit');
  await shows(page, '260 files and 1 empty folder have arrived');
  await click(page, 'Dismiss');
  expect(await agent.value("[len(os.listdir('data')), os.listdir('data/empty')]")).toEqual([261, ['inner']]);
  await go('work');
  for (const again of [async () => {}, () => page.reload()]) {
    await again();
    await expect.poll(cards).toEqual(['execute_python ok', 'upload ok', ...before]);
    await shows(page, /created 26\d in all/);
  }
});

test('the files follow the workspace, and one is replaced, deleted and brought back', async () => {
  await go('work/files');
  await agent.write('later/notes.txt', 'old');
  await page.getByRole('link', { name: 'later/' }).press('Enter');
  await expect.poll(focused).toBe('Path');
  await drop(join(folderWith({ 'notes.txt': 'new' }), 'notes.txt'));
  await click(page, 'Replace 1 file');
  await shows(page, '1 file has arrived');
  await expectFit(page);
  expect(await agent.read('later/notes.txt')).toBe('new');
  for (const name of ['Dismiss', 'notes.txt', 'Delete this file']) await click(page, name);
  await shows(page, 'Would delete later/notes.txt');
  await click(page, 'Delete');
  await shows(page, 'This folder is empty');
  expect((await agent.must('undo', { confirm: true })).text).toContain('the user deleted later/notes.txt');
  await page.getByRole('link', { name: 'notes.txt' }).waitFor();
});

test('CSV, Markdown, a PDF and a report with its own files are rendered', async () => {
  await agent.value(
    "import PIL.Image; os.makedirs('report/art'); PIL.Image.new('RGB', (7, 7)).save('report/art/é 1.png')",
  );
  await agent.write('report/t.csv', Buffer.from('nom;prix\r\nCafé crème très épicé;1,50\r\n', 'latin1'));
  await agent.write('report/r.md', '# Title\n\n- *one*\n\n![dot](<art/é 1.png>)\n\n|a|b|\n|-|-|\n|1|2|\n\n<img src=x>');
  await agent.write('report/art/s.css', 'h1 { color: rgb(1, 2, 3); background: url("%C3%A9%201.png") }');
  const html =
    '<meta charset="windows-1251"><link rel=stylesheet href="art/s.css?v=1"><h1>\xce\xf2\xf7\xb8\xf2</h1><img src="art/%C3%A9%201.png"><img src=gone.png>';
  await agent.write('report/r.html', Buffer.from(html, 'latin1'));
  await agent.write('report/two.pdf', pdf(['', '']));
  await go('work/file/report/t.csv');
  await page.getByRole('cell', { name: 'Café crème très épicé' }).waitFor();
  await go('work/file/report/r.md');
  await page.getByRole('heading', { name: 'Title' }).waitFor();
  await expect
    .poll(() => page.locator('img').evaluateAll((all) => all.map((each: any) => each.naturalWidth)))
    .toEqual([7]);
  await expectFit(page);
  await go('work/file/report/r.html');
  const report = page.frameLocator('iframe');
  const style = (heading: any) => [
    heading.textContent,
    heading.computedStyleMap().get('color').toString(),
    heading.computedStyleMap().get('background-image').toString().slice(0, 19),
  ];
  await expect
    .poll(() => report.locator('h1').evaluate(style))
    .toEqual(['Отчёт', 'rgb(1, 2, 3)', 'url("data:image/png']);
  expect(
    await report
      .locator('img')
      .first()
      .evaluate((img: any) => img.naturalWidth),
  ).toBe(7);
  await report.getByText('It is shown without gone.png.').waitFor();
  await go('work/file/report/two.pdf');
  await page.getByRole('button', { name: 'Next' }).press('Enter');
  await shows(page, 'Page 2 of 2');
  expect(await focused()).toBe('Next');
});

test('errors are sentences', async () => {
  await go('work/file/gone.html');
  await page
    .frameLocator('iframe')
    .getByRole('heading', { name: /gone.html does not exist/ })
    .waitFor();
  await click(page, 'Download');
  expect(await page.getByRole('alert').textContent()).toContain('gone.html does not exist');
  await click(page, 'Fork work');
  await page.getByLabel('Its name').fill('a b');
  await click(page, 'Fork');
  await shows(page, 'That name cannot be used: use up to 64 letters');
  await page.getByLabel('Its name').fill('new');
  await click(page, 'Fork');
  await page.getByRole('heading', { name: /^session-/ }).waitFor();
  await page.getByRole('link', { name: 'Timeline' }).waitFor();
  const { url }: Fields = await agent.must('request_upload');
  await page.goto(url.replace(/\w{8}\/$/, '00000000/'));
  expect(await page.locator('body').innerText()).toBe('This link has expired.\n\nAsk for a new one.');
  await expectFit(page);
  expect(complaints).toEqual([]);
});
