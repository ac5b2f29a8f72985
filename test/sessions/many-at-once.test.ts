// @module-tag load
import { createInterface } from 'node:readline';
import { expect, test } from 'vitest';
import { containersOf, engine, filtersFor } from '../support/engine.ts';
import { Installation, NO_POOL } from '../support/installation.ts';

test('a server that stops has the engine end its sandboxes in turn, and every session resumes', async () => {
  const sessions = Array.from({ length: 40 }, (_, number) => `number-${number}`);
  const installation = new Installation({ ...NO_POOL, PYMCP_MAX_SESSIONS: '40' });
  const { agent, pid, ended } = await installation.start({ era: 'older' });
  for (const session of sessions) await agent.value(`name = '${session}'; 1`, { session });

  const { docker } = await engine();
  const filters = { ...filtersFor(installation.id), event: ['kill', 'die', 'destroy'] };
  const events = await docker.getEvents({ filters });
  process.kill(pid, 'SIGTERM');
  const ending = new Set<string>();
  let [most, gone] = [0, 0];
  for await (const line of createInterface(events)) {
    const { Action, Actor } = JSON.parse(line);
    if (Action !== 'destroy') most = Math.max(most, ending.add(Actor.ID).size);
    else if (ending.delete(Actor.ID) && ++gone === sessions.length) break;
  }
  await ended;
  // A turn is 16, and the engine can report a removal after it has answered for it.
  expect(most).toBeLessThanOrEqual(20);
  expect(await containersOf(installation.id)).toEqual([]);

  const next = await installation.serve();
  for (const session of sessions) expect(await next.value('name', { session })).toBe(session);
});
