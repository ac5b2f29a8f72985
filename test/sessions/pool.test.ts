// @module-tag slow
import { expect, test } from 'vitest';
import { withCore } from '../../src/cli/local.ts';
import { loadSettings } from '../../src/policy/settings.ts';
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

// No client can force this order, so the server is in this process.
test('a sandbox that is told to give way just as its preloading ends still serves a session', async () => {
  const settings = await loadSettings(new Installation(NO_POOL).env);
  await withCore(settings, async (core) => {
    const starter = await core.starter();
    const start = starter.backend.start.bind(starter.backend);
    // The supervisor waits for the rest of a frame, and meanwhile the interpreter finishes.
    starter.backend.start = async (...args) => {
      const container = await start(...args);
      const write = (parts: Buffer[]) => {
        const frame = Buffer.concat(parts);
        if (!frame.includes('"op":"give_way"')) return container.write(parts);
        container.write([frame.subarray(0, -1)]);
        setTimeout(() => container.write([frame.subarray(-1)]), 5000);
      };
      return { ...container, write };
    };
    const sandbox = await starter.fresh(NOBODY, shapeOf(settings, core.profile('local'), settings.image), ['numpy']);
    await Promise.all([sandbox.request('work_ahead', {}), sandbox.request('give_way', { paused: true })]);
    const claim = { owner: 'local', name: 's', environment: 'default', created: Date.now() };
    await expect(sandbox.request('claim', { claim }, { deadlineMs: 60_000 })).resolves.toBeDefined();
  });
});

test('a sandbox that is taken just as its work ahead begins runs the first call', async () => {
  const settings = await loadSettings(new Installation(NO_POOL).env);
  await withCore(settings, async (core) => {
    const starter = await core.starter();
    const start = starter.backend.start.bind(starter.backend);
    // The three requests reach the supervisor in one read.
    starter.backend.start = async (...args) => {
      const [container, held] = [await start(...args), [] as Buffer[]];
      const write = (parts: Buffer[]) => {
        held.push(...parts);
        if (!/^.{0,20}"op":"(work_ahead|claim)"/s.test(parts.join('')))
          container.write([Buffer.concat(held.splice(0))]);
      };
      return { ...container, write };
    };
    const sandbox = await starter.fresh(NOBODY, shapeOf(settings, core.profile('local'), settings.image), ['numpy']);
    const claim = { owner: 'local', name: 's', environment: 'default', created: Date.now() };
    const run = (code: string) =>
      sandbox.request('run', { kind: 'inline', code, label: 'test', hold: [] }, { deadlineMs: 30_000 });
    await Promise.all([sandbox.request('work_ahead', {}), sandbox.request('claim', { claim }), run('kept = 41')]);
    const { ran } = await run("kept + 1, __import__('sys')._getframe().f_code.co_filename");
    expect([ran?.report.result, ran?.checkpoint]).toEqual(["(42, '<cell 2>')", 2]);
  });
});
