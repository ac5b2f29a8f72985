import { z } from 'zod';
import { forkSession } from '../core/sessions/fork-session.ts';
import { defineTool } from './define.ts';
import { asJob, inSession, sessionName, variableNames, waitSecs } from './fields.ts';

export const forkFields = { fork: z.string().describe("The new session's name."), variables: variableNames };

export const forkSessionTool = defineTool({
  name: 'fork_session',
  title: 'Fork a session',
  description:
    'Makes an independent session with the same files, packages and variables, to try two approaches from one start. ' +
    'Pass `fork` as `session` to work in it. It destroys nothing, and counts as a session. If a job is running, wait for it. After `running`, call get_job.',
  effect: 'adds',
  idempotent: false,
  input: {
    name: sessionName.optional().describe('For the new session. Default: a fresh one.'),
    wait_secs: waitSecs('usually 45'),
    ...inSession,
  },
  output: { ...forkFields, ...asJob },
  operation: forkSession,
});
