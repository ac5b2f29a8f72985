import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { connectTo, HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';
import { exists } from '../support/probes.ts';
import { relayTo } from '../support/relay.ts';

let server: HttpServer;
let beside: Agent;
beforeAll(async () => {
  server = await HttpServer.start(new Installation({ PYMCP_TOKENS: tokensOf('ann', 'bob') }));
  beside = await server.connect('ann');
});

/** Code that makes `NAME.began`, and goes on until there is a `NAME.go`. */
const waiting = (name: string) =>
  `import time, pathlib\nopen('${name}.began', 'a').write('once')\nwhile not pathlib.Path('${name}.go').exists(): time.sleep(0.05)\n'${name} done'`;
const begun = (name: string) => expect.poll(() => exists(beside, `${name}.began`)).toBe(true);

test('an older client gets its answer, though its connection drops twice', async () => {
  const relay = await relayTo(server.port);
  const agent = await connectTo(relay.origin, tokenOf('ann'), { era: 'older' });
  let resumed = 0;
  agent.client.removeRequestHandler('ping');
  agent.client.fallbackRequestHandler = async () => (resumed++, {});
  const call = agent.python(waiting('twice'));
  await begun('twice');
  relay.cut();
  await expect.poll(() => resumed).toBe(1);
  relay.cut();
  await beside.write('twice.go', '');
  expect((await call).result_json).toBe('twice done');
  expect(await beside.read('twice.began')).toBe('once');
});

test('for a client of 2026-07-28, a drop ends the call and stops its code', async () => {
  const relay = await relayTo(server.port);
  const call = (await connectTo(relay.origin, tokenOf('ann'))).python(waiting('modern'));
  await begun('modern');
  relay.cut();
  await expect(call).rejects.toThrow(/fetch failed|closed|terminated/i);
  expect(await beside.value('1 + 1')).toBe(2);
});

describe('resuming by hand', () => {
  async function conversation(principal = 'ann') {
    const agent = await server.connect(principal, { era: 'older' });
    const headers = {
      'mcp-session-id': agent.client.transport?.sessionId ?? '',
      'mcp-protocol-version': '2025-11-25',
      'content-type': 'application/json',
      accept: 'application/json, text/event-stream',
    };
    const post = (message: object) =>
      server.fetch(principal, '/mcp', {
        method: 'POST',
        headers,
        body: JSON.stringify({ jsonrpc: '2.0', ...message }),
      });
    return {
      post,
      python: (code: string) =>
        post({ id: 'call', method: 'tools/call', params: { name: 'execute_python', arguments: { code } } }),
      resume: (after = '') => server.fetch(principal, '/mcp', { headers: { ...headers, 'last-event-id': after } }),
    };
  }
  const idsIn = (events: string) => [...events.matchAll(/^id: (.*)$/gm)].map(([, id]) => id);

  test('gives an answer again, to its own conversation alone', async () => {
    const own = await conversation();
    const [first, last] = idsIn(await (await own.python('"mine" * 2')).text());
    expect(await (await own.resume(first)).text()).toContain('minemine');
    const nothing = [
      own.resume(last),
      own.resume('no id'),
      (await conversation()).resume(first),
      (await conversation('bob')).resume(first),
    ];
    expect((await Promise.all(nothing)).map(({ status }) => status)).toEqual([204, 204, 204, 204]);
  });

  test('finds nothing of a cancelled call, which gives back its connection', async () => {
    const own = await conversation();
    const call = await own.python(waiting('cancelled'));
    await own.post({ method: 'notifications/cancelled', params: { requestId: 'call' } });
    const events = await call.text();
    expect(events).not.toContain('jsonrpc');
    expect((await own.resume(idsIn(events)[0])).status).toBe(204);
  });

  test("finds only a principal's latest 8 MB, and another's answers stay", async () => {
    const [own, other] = [await conversation(), await conversation('bob')];
    await beside.must('execute_python', { code: "open('large', 'w').write('x' * 1_000_000)" });
    const others = idsIn(await (await other.post({ id: 1, method: 'ping' })).text())[0];
    const firsts = [];
    for (let id = 10; id < 19; id++) {
      const read = await own.post({ id, method: 'resources/read', params: { uri: 'workspace://default/large' } });
      firsts.push(idsIn(await read.text())[0]);
    }
    const resumed = await Promise.all([own.resume(firsts[0]), own.resume(firsts[1]), other.resume(others)]);
    expect(resumed.map(({ status }) => status)).toEqual([204, 200, 200]);
  });
});
