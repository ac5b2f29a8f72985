// @module-tag slow
import { truncateSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { expectAccessible, newPage } from '../support/browser.ts';
import { atEnd, folderWith } from '../support/cleanup.ts';
import { serve } from '../support/installation.ts';
import { freePort } from '../support/servers.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve();
});

const filesIn = async (path: string): Promise<string[]> =>
  (await agent.must('list_directory', { path, recursive: true })).entries
    .filter(({ type }: Fields) => type === 'file')
    .map((entry: Fields) => `${entry.path} ${entry.size}`);

test('a person chooses a folder with odd names, drops a file, and is told what has arrived', {
  tags: ['smoke'],
}, async () => {
  const names = ['<img src=x onerror=alert(1)>.txt', 'a #?%20&+.csv', 'sub/売上 😀', '-rf'];
  const page = await newPage({ colorScheme: 'dark', viewport: { width: 390, height: 700 } });
  await page.goto((await agent.must('request_upload', { path: '</script>' })).url);
  await page
    .locator('[webkitdirectory]')
    .setInputFiles(join(folderWith(Object.fromEntries(names.map((name) => [`d/${name}`, 'x']))), 'd'));
  await expect.poll(() => page.getByRole('status').textContent()).toContain('4 files have arrived. Go back');
  expect(await filesIn('</script>')).toEqual(names.map((name) => `</script>/d/${name} 1`).sort());
  const dataTransfer = await page.evaluateHandle(
    "(() => { const t = new DataTransfer(); t.items.add(new File(['ab'], 'dropped')); return t })()",
  );
  for (const said of ['5 files have arrived.', 'and 1 did not']) {
    await page.dispatchEvent('.drop-zone', 'drop', { dataTransfer });
    await expect.poll(() => page.getByRole('status').textContent()).toContain(said);
  }
  expect(await page.locator('li').first().textContent()).toBe('droppeddropped already exists.');
  expect(await page.locator('img').count()).toBe(0);
  await expectAccessible(page);
});

test('a file of 1 GB shows its progress, leaves nothing when the connection breaks, and arrives on another try', async () => {
  const file = join(folderWith({ large: '' }), 'large');
  truncateSync(file, 1 << 30);
  const url = new URL((await agent.must('request_upload', { path: 'big' })).url);
  const [real, sockets] = [Number(url.port), new Set<Socket>()];
  url.port = String(await freePort());
  let isBroken = false;
  const relay = createServer((client) => {
    if (isBroken) return void client.destroy();
    const onward = connect(real, '127.0.0.1');
    for (const each of [client, onward]) sockets.add(each.on('error', () => {}));
    client.pipe(onward).pipe(client);
  }).listen(Number(url.port), '127.0.0.1');
  atEnd(() => relay.close());
  const page = await newPage();
  await page.goto(url.href);
  await page.locator('input').first().setInputFiles(file);
  await expect.poll(() => page.locator('li').textContent()).toMatch(/[\d.]+ MB of 1 GB/);
  isBroken = true;
  for (const each of sockets) each.destroy();
  await expect.poll(() => page.locator('li').textContent()).toContain('The connection broke off.');
  await expect.poll(() => agent.value("import os; os.listdir('big')")).toEqual([]);
  isBroken = false;
  await page.getByRole('button', { name: 'Try again' }).click();
  await expect
    .poll(() => page.getByRole('status').textContent(), { timeout: 200_000 })
    .toContain('1 file has arrived.');
  expect(await filesIn('big')).toEqual([`big/large ${1 << 30}`]);
});
