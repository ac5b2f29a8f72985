import { z } from 'zod';
import { listSessions } from '../core/sessions/list-sessions.ts';
import { defineTool } from './define.ts';
import { allowedHosts, time } from './fields.ts';
import { nextCursor, paged } from './paging.ts';

const state = z
  .enum(['busy', 'idle', 'stopped', 'held'])
  .describe('`stopped` resumes at its next call. `held` is with another server.');

const summary = z.string().optional().describe('A line about its latest work.');

export const listSessionsTool = defineTool({
  name: 'list_sessions',
  title: 'List sessions',
  description:
    'Lists your sessions, the last used first. It starts and changes nothing. If it fails, call health_check.',
  effect: 'reads',
  idempotent: true,
  input: paged(50),
  output: {
    sessions: z.array(
      z.object({
        name: z.string(),
        state,
        environment: z.string(),
        last_used: time,
        expires: time,
        summary,
        allowed_hosts: allowedHosts.optional(),
      }),
    ),
    ...nextCursor,
  },
  operation: listSessions,
});
