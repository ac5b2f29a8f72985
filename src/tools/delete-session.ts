import { z } from 'zod';
import { deleteSession } from '../core/sessions/delete-session.ts';
import { asJobIfAsked } from '../core/jobs/as-job.ts';
import { defineTool } from './define.ts';
import { gated, sessionName } from './fields.ts';

export const deleteSessionTool = defineTool({
  name: 'delete_session',
  title: 'Delete a session',
  description:
    'Deletes a session: its container, workspace, packages and history. This is final, so export what the user wants first. ' +
    'It needs `confirm`. If the name is unknown, call list_sessions.',
  effect: 'destroys',
  idempotent: true,
  input: { session: sessionName.describe('Its name.'), ...gated },
  output: { removed: z.array(z.enum(['container', 'workspace', 'history'])) },
  operation: asJobIfAsked(deleteSession, { overtakes: true }),
});
