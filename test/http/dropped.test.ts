// @module-tag slow
import { once } from 'node:events';
import { request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { beforeAll, describe, expect, test } from 'vitest';
import { packArchive } from '../../src/fs-guard/repack.ts';
import type { Agent } from '../support/agent.ts';
import { containersOf } from '../support/engine.ts';
import { bearer, connectTo, HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { Installation, NO_POOL } from '../support/installation.ts';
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
    const post = (message: object, more = {}) =>
      server.fetch(principal, '/mcp', {
        method: 'POST',
        headers: { ...headers, ...more },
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

  test('finds the answer after a cancellation that was refused', async () => {
    const own = await conversation();
    const call = await own.python(waiting('refused'));
    const cancellation = { method: 'notifications/cancelled', params: { requestId: 'call' } };
    expect((await own.post(cancellation, { accept: 'text/html' })).status).toBe(406);
    await beside.write('refused.go', '');
    expect(await call.text()).toContain('refused done');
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

describe('transfers', () => {
  /** Sends a whole archive of many files and then `last`, and hangs up once the first is there. */
  async function abandon(session: string, files: number, size: number): Promise<Agent> {
    const names = [...Array.from({ length: files }, (_, number) => `${number}`), 'last'];
    const archive = await buffer(
      packArchive(names.map((name) => ({ header: { name, type: 'file', size }, content: [Buffer.alloc(size, 'x')] }))),
    );
    const headers = bearer(tokenOf('ann'));
    const upload = request(`${server.origin}/api/sessions/${session}/archive`, { method: 'PUT', headers });
    await once(upload.on('error', () => {}).end(archive), 'finish');
    const agent = beside.in(session);
    await expect.poll(() => exists(agent, '0')).toBe(true);
    upload.destroy();
    return agent;
  }
  // A dry run is refused beside an upload.
  const atRest = (agent: Agent) =>
    expect.poll(async () => (await agent.python('1', { dry_run: true })).status).toBe('ok');

  test('an upload whose client has gone does not overwrite a later write', async () => {
    const agent = await abandon('overwriting', 4000, 0);
    await agent.write('last', 'later');
    await atRest(agent);
    expect(await agent.read('last')).toBe('later');
  });

  test('an upload whose client has gone while the sandbox was behind ends, and leaves no part', async () => {
    const agent = await abandon('behind', 1000, 8000);
    await atRest(agent);
    expect(await agent.value('import os; list({os.path.getsize(name) for name in os.listdir()})')).toEqual([8000]);
  });

  test('a download that nobody reads is broken off, so that its session can rest', async () => {
    const installation = new Installation(
      { ...NO_POOL, PYMCP_TOKENS: tokensOf('ann'), PYMCP_IDLE_SECS: '2' },
      { http: { slow_secs: 1 } },
    );
    const own = await HttpServer.start(installation);
    await (await own.connect('ann')).must('execute_python', { code: "open('large', 'wb').write(bytes(32 << 20))" });
    const download = await own.fetch('ann', '/api/sessions/default/files/large');
    await expect.poll(async () => (await containersOf(installation.id)).length).toBe(0);
    await expect(download.arrayBuffer()).rejects.toThrow('terminated');
  });
});
