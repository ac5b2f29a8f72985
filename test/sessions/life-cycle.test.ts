// @module-tag slow
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { containersOf, removeContainersOf, volumesOf } from '../support/engine.ts';
import { Installation, NO_POOL } from '../support/installation.ts';
import { exists } from '../support/probes.ts';
import { saved } from '../support/variables.ts';

test.each(['closed stdin', 'SIGTERM', 'SIGKILL'] as const)(
  'a server that ends by %s, with a job running, leaves no container',
  { tags: ['smoke', 'promise-14'] },
  async (how) => {
    const installation = new Installation({ PYMCP_POOL_SIZE: '1' });
    const server = installation.spawn(['serve']);
    const send = (id: number, method: string, params: object) =>
      server.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`);
    let heard = '';
    server.stdout.on('data', (chunk) => (heard += chunk));
    send(1, 'initialize', {
      protocolVersion: '2025-06-18',
      capabilities: {},
      clientInfo: { name: 'raw', version: '1' },
    });
    send(2, 'tools/call', { name: 'execute_python', arguments: { code: 'sum(range(10**12))', background: true } });
    await expect.poll(() => heard).toContain('"running"');
    await expect
      .poll(async () =>
        (await Promise.all((await containersOf(installation.id)).map((each) => each.inspect()))).filter(
          ({ State }) => State.Running,
        ),
      )
      .toHaveLength(2);
    if (how === 'closed stdin') server.stdin.end();
    else server.kill(how);
    await expect.poll(() => server.exitCode ?? server.signalCode).toBe(how === 'SIGKILL' ? how : 0);
    await expect.poll(() => containersOf(installation.id)).toEqual([]);

    // The next server clears away the pool's volume, and keeps the session's.
    await (await installation.serve({ env: { PYMCP_POOL_SIZE: '0' } })).must('list_sessions');
    await expect.poll(() => volumesOf(installation.id)).toHaveLength(1);
  },
);

test('of two servers at once, one can stop and the other keeps its variables', async () => {
  const installation = new Installation();
  const [first, second] = [await installation.start(), await installation.start()];
  const own = await first.agent.python('x = 1');
  const other = await second.agent.python('x = 2');
  expect(other.session).not.toBe(own.session);
  expect(other.text).toContain('Another server holds the default session');
  expect((await second.agent.python('x', { session: own.session })).error.code).toBe('session_held');
  await first.agent.client.close();
  expect(await second.agent.value('x')).toBe(2);
  expect((await second.agent.python('1', { session: own.session })).status).toBe('ok');
});

test('after its container is removed, the next call works, with the variables as last saved', async () => {
  const installation = new Installation(NO_POOL);
  const agent = await installation.serve();
  await agent.value("x = 1; open('f', 'w').write('kept')");
  await saved(agent);
  await removeContainersOf(installation.id);
  const next = await agent.python("['x' in globals(), open('f').read()]");
  expect(next).toMatchObject({
    result_json: [true, 'kept'],
    state_lost: true,
    text: expect.stringMatching(/was restarted[^]*Variables are back/),
  });

  const inFlight = agent.python("import time; open('runs', 'a').write('x'); time.sleep(99)");
  await expect.poll(() => exists(agent, 'runs')).toBe(true);
  await removeContainersOf(installation.id);
  expect(await inFlight).toMatchObject({ state_lost: true, error: { code: 'sandbox_lost' } });
  expect(await agent.read('runs')).toBe('x');
});

test('with no engine, the tools are listed, and a call names what was tried and the hint', async () => {
  const installation = new Installation();
  const socket = join(installation.folder, 'none.sock');
  const agent = await installation.serve({ env: { PYMCP_DOCKER_HOST: `unix://${socket}`, PYMCP_POOL_SIZE: '1' } });
  const { error } = await agent.python('1');
  expect(error).toMatchObject({
    code: 'engine_unavailable',
    message: expect.stringContaining(socket),
    next_step: expect.stringContaining('pymcp setup'),
  });
  expect((await agent.must('health_check')).checks[0]).toMatchObject({ name: 'engine', ok: false });
});

test('with no image, a call names it and the hint, and leaves nothing', async () => {
  const installation = new Installation({ PYMCP_IMAGE: 'pymcp-python:absent' });
  const agent = await installation.serve();
  expect((await agent.python('1')).error).toMatchObject({
    code: 'image_missing',
    next_step: expect.stringContaining('pymcp setup'),
  });
  expect([await volumesOf(installation.id), (await agent.must('list_sessions')).sessions]).toEqual([[], []]);
});
