import { z } from 'zod';
import { defineTool } from './define.ts';
import { time } from './fields.ts';
import { nextCursor, paged, pageKey, pageOf } from './paging.ts';

const state = z
  .enum(['busy', 'idle', 'stopped', 'held'])
  .describe('`stopped` has files but no variables. `held` is with another server.');

export const listSessions = defineTool({
  name: 'list_sessions',
  title: 'List sessions',
  description:
    'Lists your sessions, the last used first: for going back to earlier work. It starts and changes nothing. If it fails, call health_check.',
  effect: 'reads',
  idempotent: true,
  input: paged(50),
  output: {
    sessions: z.array(z.object({ name: z.string(), state, environment: z.string(), last_used: time, expires: time })),
    ...nextCursor,
  },
  async run(args, call) {
    const all = await (await call.runtime.sessions()).list(call.caller.profile.principal);
    const { items, next_cursor } = pageOf(all, ({ last_used, name }) => pageKey(Date.parse(last_used), name), args);
    return { sessions: items.map(({ owner: _, ...session }) => session), next_cursor };
  },
});
