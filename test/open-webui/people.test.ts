// The real Open WebUI in a browser, with the settings of docker-compose.open-webui.yml.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { beforeAll, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { packagePath } from '../../src/base/package.ts';
import type { Fields } from '../support/agent.ts';
import { newPage, shows } from '../support/browser.ts';
import { atEnd, folderWith } from '../support/cleanup.ts';
import { volumesOf } from '../support/engine.ts';
import { HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { Installation, NO_POOL } from '../support/installation.ts';
import { installOpenWebUi, VERSION } from './install.ts';
import { scriptedModel, type Step } from './model.ts';

const ORIGIN = 'http://127.0.0.1:8080';
const CHART = `import pandas as pd, matplotlib.pyplot as plt
sales = pd.read_excel(PATH); total = int(sales.units.sum())
sales.plot.bar(x='region'); plt.show()
sales.assign(share=sales.units / total).to_csv('shares.csv', index=False); print('total', total)`;

function script(message: string): Step[] {
  const attached = /url="(\/workspace\/[^"]+)"/.exec(message)?.[1];
  if (message.includes('Chart it'))
    return [
      ['execute_python', { code: CHART.replace('PATH', JSON.stringify(attached)) }],
      ['display_file', { path: 'shares.csv', inline: true }],
      ['export_file', { path: 'shares.csv' }],
    ];
  const code = "import os; print('have', globals().get('total'), sorted(f for f in os.listdir() if f[0] != '.'))";
  return message.includes('What is there') ? [['execute_python', { code }]] : [];
}

let installation: Installation;
let server: HttpServer;
let model: Awaited<ReturnType<typeof scriptedModel>>;

async function post(path: string, body: Fields, token = ''): Promise<Fields> {
  const headers = { 'content-type': 'application/json', authorization: `Bearer ${token}` };
  return (await (
    await fetch(`${ORIGIN}/api/v1/${path}`, { method: 'POST', headers, body: JSON.stringify(body) })
  ).json()) as Fields;
}

const account = (name: string) => ({
  name,
  email: `${name.slice(0, 2).toLowerCase()}@example.com`,
  password: 'a-long-password',
});

async function signIn(name: string): Promise<Page> {
  const page = await newPage({ viewport: { width: 1400, height: 1000 } });
  await page.goto(`${ORIGIN}/auth`);
  await page.locator('input[type=email]').fill(account(name).email);
  await page.locator('input[type=password]').fill(account(name).password);
  await page.locator('button[type=submit]').click();
  await page.locator('#chat-input').waitFor();
  return page;
}

async function say(page: Page, words: string): Promise<void> {
  await page.locator('#chat-input').fill(words);
  await page.locator('#send-message-button').click();
}

beforeAll(async () => {
  expect(Object.keys(networkInterfaces()), 'Use `npm run test:open-webui`.').toEqual(['lo']);
  const policy = packagePath('examples/chat-policy.yaml');
  installation = new Installation({ ...NO_POOL, PYMCP_POLICY: policy, PYMCP_TOKENS: tokensOf('chat', 'local') });
  [server, model] = await Promise.all([HttpServer.start(installation, { port: 3001 }), scriptedModel(script)]);
  const compose = readFileSync(packagePath('docker-compose.open-webui.yml'), 'utf8')
    .replace('http://server:3001', server.origin)
    .replace(/\$\{PYMCP_CHAT_TOKEN:.*?\}/, tokenOf('chat'));
  const { image, environment } = parse(compose).services['open-webui'];
  expect(image).toContain(VERSION);
  const folder = folderWith();
  const off =
    'OLLAMA_API TITLE_GENERATION TAGS_GENERATION FOLLOW_UP_GENERATION AUTOCOMPLETE_GENERATION EVALUATION_ARENA_MODELS';
  const env = {
    ...environment,
    ...Object.fromEntries(off.split(' ').map((name) => [`ENABLE_${name}`, 'false'])),
    PATH: process.env.PATH,
    HOME: folder,
    DATA_DIR: folder,
    USE_SLIM_DOCKER: 'true',
    OFFLINE_MODE: 'true',
    RAG_EMBEDDING_ENGINE: 'openai',
    BYPASS_MODEL_ACCESS_CONTROL: 'true',
    OPENAI_API_BASE_URL: model.url,
  };
  const child = spawn(await installOpenWebUi(), ['serve', '--host', '127.0.0.1'], { cwd: folder, env });
  const exited = once(child, 'exit');
  atEnd(() => child.kill() && exited);
  let log = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (log += chunk));
  const isUp = () =>
    child.exitCode === null
      ? fetch(`${ORIGIN}/health`).then(
          ({ ok }) => ok,
          () => false,
        )
      : log;
  await vi.waitUntil(isUp, { timeout: 300_000, interval: 1000 });
  expect(await isUp()).toBe(true);
  const { token } = await post('auths/signup', account('Admin'));
  for (const name of ['Ann', 'Bożena']) await post('auths/add', { ...account(name), role: 'user' }, token);
});

test('two people each get a chart and a result from their own spreadsheet, and go on after a restart', async () => {
  const maker = await server.connect('local');
  const people = [];
  for (const [name, units] of [
    ['Ann', [10, 30]],
    ['Bożena', [1, 4]],
  ] as const) {
    const made = `import pandas as pd
pd.DataFrame({'region': ['north', 'south'], 'units': ${JSON.stringify(units)}}).to_excel('s.xlsx', index=False)`;
    const file = join(folderWith(), `${name} sales.xlsx`);
    await maker.value(made);
    writeFileSync(
      file,
      Buffer.from(await (await server.fetch('local', '/api/sessions/default/files/s.xlsx')).arrayBuffer()),
    );
    people.push({ name, file, units, total: units[0] + units[1], page: await signIn(name) });
  }
  await maker.must('delete_session', { session: 'default', confirm: true });
  const [ann, other] = people as [(typeof people)[0], (typeof people)[0]];

  await say(ann.page, 'Hello');
  await shows(ann.page, 'Done:');
  expect(await volumesOf(installation.id)).toEqual([]);
  const offered = model.requests.at(-1)?.tools.map((tool: Fields) => tool.function.name);
  expect([offered.includes('execute_python'), offered.includes('execute_shell')]).toEqual([true, false]);
  await ann.page.goto(ORIGIN);

  for (const { name, file, units, total, page } of people) {
    await page.locator('#chat-input').waitFor();
    await page.locator('input[type=file][multiple]').first().setInputFiles(file);
    await shows(page, `${name} sales.xlsx`);
    await say(page, 'Chart it');
    await shows(page, `Done: total ${total} and ok and ok`);
    const plot = page.frameLocator('iframe').first().getByRole('img', { name: 'A plot' });
    await expect.poll(async () => (await plot.boundingBox())?.height).toBeGreaterThan(200);
    const [download] = await Promise.all([
      page.waitForEvent('download'),
      page.getByRole('button', { name: 'Download' }).first().click(),
    ]);
    const expected = `region,units,share\nnorth,${units[0]},${units[0] / total}\nsouth,${units[1]},${units[1] / total}\n`;
    expect(readFileSync(await download.path(), 'utf8')).toBe(expected);
    const link = [...model.results.values()].findLast(({ location }) => location)?.location;
    expect(await (await page.request.get(link)).text()).toBe(expected);
    if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `chat-${name}.png`) });
  }

  // A browser can name any chat, but Open WebUI says who is asking.
  const token = await other.page.evaluate('localStorage.token');
  const headers = { authorization: `Bearer ${String(token)}`, 'x-session-id': ann.page.url().split('/').pop() ?? '' };
  const peek = (path: string) => fetch(`${ORIGIN}/api/v1/terminals/pymcp/files/${path}`, { headers });
  expect(await (await peek('list?directory=/workspace')).json()).toMatchObject({ entries: [] });
  expect((await peek('view?path=/workspace/shares.csv')).status).toBe(404);

  server.process.kill();
  await once(server.process, 'exit');
  server = await HttpServer.start(installation, { port: 3001 });
  for (const { name, total, page } of people) {
    await page.reload();
    await page.frameLocator('iframe').first().getByRole('img', { name: 'A plot' }).waitFor();
    await say(page, 'What is there?');
    await shows(page, `Done: have ${total} ['${name} sales.xlsx', 'shares.csv']`);
  }
  await ann.page.getByRole('button', { name: 'Controls' }).first().click();
  await ann.page.getByRole('button', { name: 'Files', exact: true }).first().click();
  await ann.page.locator('#controls-container').getByText('shares.csv').first().click();
  await ann.page.locator('#controls-container').getByText('0.75').waitFor();
  const calls = installation.audit().filter(({ tool, front_end }) => tool === 'execute_python' && front_end === 'chat');
  expect(new Set(calls.map(({ principal_name }) => principal_name))).toEqual(new Set(['Ann', 'Bożena']));
});
