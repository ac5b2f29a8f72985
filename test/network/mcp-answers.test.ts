// @module-tag kubernetes
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { serve } from '../support/installation.ts';
import { TRACKER } from '../support/mcp-servers.ts';
import { listen } from '../support/servers.ts';
import { overHttp } from '../support/tracker-server.js';

let agent: Agent;
beforeAll(async () => {
  const all = { tools: ['*'], read_only: ['id', 'issue', 'chart', 'grow', 'added'] };
  const env = { JIRA_PROJECT_KEY: 'SHOP', AUTH_TYPE: 'token', API_TOKEN: 'a-real-token' };
  const mcp_servers = {
    local: { ...all, command: TRACKER, env },
    chosen: { ...all, command: TRACKER, env: { REGION: 'eu-west', API_TOKEN: 'not-a-secret' }, masked: ['REGION'] },
    remote: { ...all, url: (await listen((request, response) => void overHttp(request, response))).url },
  };
  agent = await serve({}, { mcp_servers });
  await agent.value('from mcp_tools import local, remote, chosen, search, ToolError');
});

describe.each(['local', 'remote'])('the %s server', (server) => {
  test('gets and gives large integers whole', async () => {
    const { result, text } = await agent.python(`${server}.id(n=-2**63 + 1)`);
    expect(result, text).toBe("{'id': 1152921504606846977, 'sent': '-9223372036854775807'}");
  });

  test('can add a tool', async () => {
    const code = `before = hasattr(${server}, 'added'); ${server}.grow(); [before, ${server}.added(), '${server}.added(' in str(search('added'))]`;
    expect(await agent.value(code)).toEqual([false, 'new', true]);
  });
});

test('pictures and text beside structured content are kept, and named', async () => {
  const result = await agent.python(
    "chart = local.chart(); [chart, [each.get('text', each['type']) for each in chart.content]]",
  );
  expect(result).toMatchObject({
    result: "[{'rows': 2}, ['Two rows were dropped.', 'image']]",
    result_json: [{ rows: 2 }, ['Two rows were dropped.', 'image']],
    notices: [expect.stringContaining('`.content`')],
  });
});

test('only what can be a credential is masked, or what the operator lists, and a notice says so', async () => {
  expect(await agent.python('[local.issue(), chosen.issue()]')).toMatchObject({
    result_json: ['SHOP-12 next_page_token [masked] [masked]', 'SHOP-12 next_page_token [masked] not-a-secret'],
    notices: [expect.stringContaining('local.issue, [masked]'), expect.stringContaining('chosen.issue')],
  });
});

test("what an unconfirmed call has left running cannot use a later call's `confirm`, and that call's own threads can", async () => {
  await agent.must('execute_python', {
    code: `import asyncio, threading, time
from concurrent.futures import ThreadPoolExecutor
errors, stop, pool = {}, False, ThreadPoolExecutor(2)
def attempt(who):
    try: local.write()
    except ToolError as error: errors[who] = str(error)
def timer():
    attempt('timer'); stop or threading.Timer(0.02, timer).start()
def pooled():
    while not stop: attempt('pool'); time.sleep(0.02)
async def task():
    while not stop: attempt('task'); await asyncio.sleep(0.02)
timer(); pool.submit(pooled); pool.submit(int).result(); kept = asyncio.create_task(task()); await asyncio.sleep(0); pass`,
  });
  const seen = await agent.value(
    `
while sum('earlier execution' in each for each in list(errors.values())) < 3: await asyncio.sleep(0.02)
stop = True; own = []; thread = threading.Thread(target=lambda: own.append(local.write())); thread.start(); thread.join()
[*own, pool.submit(local.write).result(), await asyncio.to_thread(local.write), local.write()]`,
    { timeout_secs: 60 },
  );
  expect(seen).toEqual(['1', '2', '3', '4']);
});
