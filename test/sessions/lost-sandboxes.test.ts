// @module-tag slow
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { ignore } from '../../src/base/waiting.ts';
import { withCore } from '../../src/cli/local.ts';
import { runContainer } from '../../src/docker/container.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import { INSTALLATION_LABEL } from '../../src/sandbox/backend.ts';
import { folderWith } from '../support/cleanup.ts';
import { wheel } from '../support/distributions.ts';
import { containersOf, engine, removeAllOf, removeContainersOf } from '../support/engine.ts';
import { TestIndex } from '../support/index-server.ts';
import { Installation, NO_POOL, serve } from '../support/installation.ts';
import { exists } from '../support/probes.ts';

const STUBBORN = "import signal, time; signal.signal(2, signal.SIG_IGN); open('up', 'w').close(); time.sleep(99)";

test('a sandbox that dies under a job is reported to the next call too', async () => {
  const installation = new Installation();
  const agent = await installation.serve();
  await agent.value('x = 1');
  const { job_id } = await agent.python(STUBBORN, { mode: 'subprocess', background: true });
  await removeContainersOf(installation.id);
  await agent.call('get_job', { job_id, wait_secs: 30 });
  expect(await agent.python('x')).toMatchObject({ state_lost: true, text: expect.stringContaining('restarted') });
});

test("so is an interpreter that was killed for a call's cancellation", async () => {
  const agent = await serve();
  await agent.value('x = 1');
  const cancel = new AbortController();
  const call = agent.python(STUBBORN, {}, { signal: cancel.signal }).catch(ignore);
  await expect.poll(() => exists(agent, 'up')).toBe(true);
  cancel.abort();
  await call;
  expect([(await agent.python('x')).state_lost, (await agent.python('1')).state_lost]).toEqual([true, false]);
});

test('a dependency is installed again if the volume has gone', async () => {
  const index = await TestIndex.start([wheel('lib', '1.0')]);
  const installation = new Installation({ PYMCP_INDEX_URL: index.url });
  const agent = await installation.serve();
  const version = () => agent.value('import lib; lib.VERSION', { dependencies: ['lib'] });
  expect(await version()).toBe('1.0');
  await removeAllOf(installation.id);
  expect(await version()).toBe('1.0');
});

test('a reset that was cancelled spares what comes after it', async () => {
  const agent = await serve();
  const { job_id } = await agent.python(STUBBORN, { mode: 'subprocess', background: true });
  await expect.poll(() => exists(agent, 'up')).toBe(true);
  await agent.call('reset_session', { confirm: true }, { signal: AbortSignal.timeout(1000) }).catch(ignore);
  await agent.value('x = 1');
  await agent.call('get_job', { job_id, wait_secs: 30 });
  await sleep(500);
  expect(await agent.value('x')).toBe(1);
});

test('an export that is cancelled while its sandbox is stuck ends, and leaves no part', async () => {
  const outbox = folderWith();
  const installation = new Installation(NO_POOL);
  const agent = await installation.serve({ args: ['--outbox', outbox] });
  await agent.value("open('large', 'wb').truncate(900 << 20)");
  const [container] = await containersOf(installation.id);
  const cancel = new AbortController();
  const call = agent.call('export_file', { path: 'large' }, { signal: cancel.signal }).catch(ignore);
  await expect.poll(() => readdirSync(outbox), { interval: 10 }).toHaveLength(1);
  await container?.pause();
  try {
    cancel.abort();
    await call;
    await expect.poll(() => readdirSync(outbox)).toEqual([]);
  } finally {
    await container?.unpause();
  }
  expect(await agent.value('1 + 1')).toBe(2);
});

test('a start that was given up leaves no container, and spares a later one of the same name', async () => {
  const [{ runtime }, { id }] = [await engine(), new Installation()];
  const options = {
    name: id,
    Image: 'pymcp-python:latest',
    Cmd: ['cat'],
    OpenStdin: true,
    Labels: { [INSTALLATION_LABEL]: id },
    HostConfig: { Runtime: runtime, NetworkMode: 'none' },
  };
  const start = async (givenUp: AbortSignal) => runContainer(await engine(), options, givenUp);
  const ids = async () => (await containersOf(id)).map((container) => container.id);
  await expect(start(AbortSignal.abort())).rejects.toThrow('aborted');
  expect(await ids()).toEqual([]);
  await start(new AbortController().signal);
  const later = await ids();
  await expect(start(AbortSignal.abort())).rejects.toThrow('already in use');
  expect(await ids()).toEqual(later);
});

// No client can force these two orders, so the server is in this process.
test('one who holds on to a session that was stopped can neither seem to delete it nor bring it back', async () => {
  await withCore(await loadSettings(new Installation().env), async (core) => {
    const sessions = await core.sessions();
    const open = () => sessions.open(core.profile('local'), 's');
    const stale = await open();
    const release = stale.retain();
    await stale.sandbox();
    await sessions.stop(stale);
    await expect(sessions.stop(stale, { remove: true })).rejects.toThrow('Nothing was deleted');
    await sessions.stop(await open(), { remove: true });
    vi.setSystemTime(Date.now() + 120_000);
    release();
    vi.useRealTimers();
    expect(await (await core.directory()).list()).toEqual([]);
  });
});

test('an export from a sandbox that has stalled ends', async () => {
  const [installation, outbox] = [new Installation(), folderWith()];
  const agent = await installation.serve({ args: ['--outbox', outbox] });
  await agent.value("for n in range(3): open(str(n), 'wb').truncate(1 << 30)");
  const exporting = agent.call('export_file', { path: '.' });
  await expect.poll(() => readdirSync(outbox), { interval: 5 }).not.toEqual([]);
  for (const container of await containersOf(installation.id)) await container.pause();
  expect((await exporting).error).toMatchObject({ code: 'sandbox_lost', message: expect.stringContaining('60 s') });
});

test("a resource that fails through no fault of its URI is the protocol's internal error", async () => {
  const installation = new Installation();
  const first = await installation.serve();
  await first.in('s').write('f', 'x');
  await expect(first.client.readResource({ uri: 'workspace://s/f/x' })).rejects.toMatchObject({ code: -32_602 });
  await first.client.close();
  const broken = await installation.serve({ env: { PYMCP_IMAGE: 'no-such-image:1' } });
  await expect(broken.client.readResource({ uri: 'workspace://s/f' })).rejects.toMatchObject({ code: -32_603 });
});
