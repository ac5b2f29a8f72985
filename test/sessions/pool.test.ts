// @module-tag slow
import { expect, test } from 'vitest';
import { withCore } from '../../src/cli/local.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import type { Sandbox } from '../../src/sandbox/sandbox.ts';
import { NOBODY, shapeOf } from '../../src/sessions/starter.ts';
import { containersOf, mapsIn } from '../support/engine.ts';
import { Installation, NO_POOL } from '../support/installation.ts';

test('only a session that begins with data work keeps the preloaded libraries', async () => {
  const installation = new Installation({ PYMCP_PASS_ENV: 'COLOUR', COLOUR: 'vermilion' });
  const server = await installation.serve();
  const seen = new Set<string>();
  const keeps = async (session: string, first: string, file?: string) => {
    const fresh = async () => (await containersOf(installation.id)).filter(({ id }) => !seen.has(id));
    const hasNumpy = async () => Promise.all((await fresh()).map((each) => mapsIn(each, 'umath').catch(() => false)));
    await expect.poll(hasNumpy, { timeout: 120_000, interval: 500 }).toEqual([true]);
    const [container] = await fresh();
    seen.add(container.id);
    const agent = server.in(session);
    if (file) await agent.write(file, 'a');
    await agent.value(first);
    const kept = await agent.value("import os; 'umath' in open('/proc/self/maps').read()");
    await expect.poll(() => mapsIn(container, 'umath')).toBe(kept);
    expect(await agent.value("import numpy; [int(numpy.ones(2).sum()), len(os.environ['COLOUR'])]")).toEqual([2, 9]);
    return kept;
  };
  await server.must('list_sessions');
  expect(await keeps('plain', 'import json', 'notes.txt')).toBe(false);
  expect(await keeps('library', 'import numpy')).toBe(true);
  expect(await keeps('named', "name = 'sales.csv'")).toBe(true);
  expect(await keeps('attached', 'import json', 'Sales.XLSX')).toBe(true);
});

const claim = () => ({ owner: 'local', name: 's', environment: 'default', created: Date.now() });

// No client can force these orders, so the server is in this process, and `relay` decides when its frames are sent.
async function withPooledSandbox(
  relay: (frame: Buffer, send: (bytes: Buffer) => void) => void,
  use: (sandbox: Sandbox) => Promise<void>,
) {
  const settings = await loadSettings(new Installation(NO_POOL).env);
  await withCore(settings, async (core) => {
    const starter = await core.starter();
    const start = starter.backend.start.bind(starter.backend);
    starter.backend.start = async (...args) => {
      const container = await start(...args);
      return { ...container, write: (parts) => relay(Buffer.concat(parts), (bytes) => container.write([bytes])) };
    };
    await use(await starter.fresh(NOBODY, shapeOf(settings, core.profile('local'), settings.image), ['numpy']));
  });
}

test('a sandbox that is told to give way just as its preloading ends still serves a session', async () => {
  await withPooledSandbox(
    // The supervisor waits for the rest of a frame, and meanwhile the interpreter finishes.
    (frame, send) => {
      if (!frame.includes('"op":"give_way"')) return send(frame);
      send(frame.subarray(0, -1));
      setTimeout(() => send(frame.subarray(-1)), 5000);
    },
    async (sandbox) => {
      await Promise.all([sandbox.request('work_ahead', {}), sandbox.request('give_way', { paused: true })]);
      await expect(sandbox.request('claim', { claim: claim() }, { deadlineMs: 60_000 })).resolves.toBeDefined();
    },
  );
});

test('a sandbox that is taken just as its work ahead begins runs the first call', async () => {
  const held: Buffer[] = [];
  await withPooledSandbox(
    // The three requests reach the supervisor in one read.
    (frame, send) => {
      held.push(frame);
      if (!/^.{0,20}"op":"(work_ahead|claim)"/s.test(frame.toString())) send(Buffer.concat(held.splice(0)));
    },
    async (sandbox) => {
      const run = (code: string) =>
        sandbox.request('run', { kind: 'inline', code, label: 'test', hold: [] }, { deadlineMs: 30_000 });
      await Promise.all([
        sandbox.request('work_ahead', {}),
        sandbox.request('claim', { claim: claim() }),
        run('kept = 41'),
      ]);
      const { ran } = await run("kept + 1, __import__('sys')._getframe().f_code.co_filename");
      expect([ran?.report.result, ran?.checkpoint]).toEqual(["(42, '<cell 2>')", 2]);
    },
  );
});
