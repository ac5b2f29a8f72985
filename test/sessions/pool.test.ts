// @module-tag slow
import { expect, test } from 'vitest';
import { withCore } from '../../src/cli/local.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import { NOBODY, shapeOf } from '../../src/sessions/starter.ts';
import { Installation, NO_POOL } from '../support/installation.ts';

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
