import { z } from 'zod';
import { type GuardedPath, WORKSPACE } from '../fs-guard/path.ts';
import { defineTool } from './define.ts';
import { gated, sessionName } from './fields.ts';
import { describeSurvey } from '../core/previews.ts';

export const deleteSession = defineTool({
  name: 'delete_session',
  title: 'Delete a session',
  description:
    'Deletes a session that is no longer needed: its container, workspace, packages and history. This is final, so export what the user wants first. ' +
    'It needs `confirm`. If the name is unknown, call list_sessions.',
  effect: 'destroys',
  idempotent: true,
  input: { session: sessionName.describe('Its name.'), ...gated },
  output: { removed: z.array(z.enum(['container', 'workspace', 'history'])) },
  async run(_, call) {
    const session = await call.session({ mustExist: true });
    const removed = [...(session.live ? ['container' as const] : []), 'workspace' as const, 'history' as const];
    const survey = async (): Promise<string> =>
      describeSurvey(await (await session.sandbox()).call('survey', { path: WORKSPACE as GuardedPath, follow: true }));
    // A session whose sandbox cannot start must still be deletable.
    const skip = !call.dryRun && call.isCleared({ kind: 'files', destructive: true, dryRun: false });
    const files = skip ? '' : await survey().catch(() => 'its files, which could not be listed');
    const preview = `Would delete the session ${session.name} for good, with its packages, its history and ${files}.`;
    if (call.gateDestruction(preview)) return { removed, preview };
    await (await call.runtime.sessions()).stop(session, { remove: true });
    return { removed };
  },
});
