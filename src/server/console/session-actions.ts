import { z } from 'zod';
import { listed } from '../../base/text.ts';
import type { Call } from '../../core/call.ts';
import { deleteFile } from '../../core/files/delete-file.ts';
import { listDirectory } from '../../core/files/list-directory.ts';
import { readFile } from '../../core/files/read-file.ts';
import { undo } from '../../core/history/undo.ts';
import { revokeAccess } from '../../core/network/revoke-access.ts';
import { ok, type Outcome } from '../../core/outcome.ts';
import type { Operation } from '../../core/pipeline.ts';
import { deleteSession } from '../../core/sessions/delete-session.ts';
import { forkSession } from '../../core/sessions/fork-session.ts';
import { stopSession } from '../../core/sessions/stop-session.ts';
import { exportNotebook } from '../../core/showing/export-notebook.ts';
import { callHistory } from '../../core/timeline/call-history.ts';
import { earlierCalls } from '../../core/timeline/earlier-calls.ts';
import { undoneCalls } from '../../core/timeline/undone-calls.ts';
import { sessionName } from '../../tools/fields.ts';

export interface Action {
  /** In the audit log and the timeline. */
  name: string;
  schema: z.ZodType<object>;
  operation: Operation<never, object>;
  /** An operator may do it to anyone's session, as it shows nothing of it. */
  forOperators?: boolean;
}

const path = z.string().max(4096);
const number = z.int().min(0).optional();
const patient = { wait_secs: z.literal(3600).default(3600) };

/** The agent's next result then says what the person did. */
function told<Args, Fields>(
  operation: Operation<Args, Fields>,
  what: (args: Args, done: Fields) => string,
): Operation<Args, Fields> {
  return async (call, args, services) => {
    const outcome = await operation(call, args, services);
    if (outcome.status === 'ok' && !call.dryRun)
      await call.opened?.inbox.add({ notes: [`In the console, the user ${what(args, outcome)}`] });
    return outcome;
  };
}

/** A browser says nothing of why a download has failed, so the page asks first. */
async function find(call: Call, args: { path: string }): Promise<Outcome> {
  await (await call.sandbox()).request('scan', { path: call.path(args.path), follow: true });
  return ok({});
}

/** What the console's page can do in a session, by the last part of its route. */
export const ACTIONS: Record<string, Action> = {
  stop: { name: 'sessions stop', schema: z.object({}), operation: stopSession, forOperators: true },
  delete: { name: 'sessions delete', schema: z.object({}), operation: deleteSession, forOperators: true },
  revoke: {
    name: 'console revoke',
    schema: z.object({ host: z.string().max(300) }),
    operation: told(revokeAccess, ({ host }) => `took back the access to ${host}.`),
    forOperators: true,
  },
  fork: {
    name: 'fork_session',
    schema: z.object({ name: sessionName.optional(), ...patient }),
    operation: forkSession,
  },
  undo: {
    name: 'undo',
    schema: z.object({
      checkpoint: z.int().min(1),
      variables: z.boolean(),
      dry_run: z.boolean(),
      offset: number,
      ...patient,
    }),
    operation: told(undo, ({ checkpoint, variables }, { changes: { created, modified, deleted, counts } }) => {
      const changed = listed([...created, ...modified, ...deleted], counts.created + counts.modified + counts.deleted);
      const back = `took the session back to before checkpoint ${checkpoint}${variables ? ', variables too' : ''}.`;
      return changed ? `${back} That changed ${changed}.` : back;
    }),
  },
  notebook: {
    name: 'export_notebook',
    schema: z.object({}),
    operation: told(exportNotebook, (_, written) => `wrote the session as ${written.path}.`),
  },
  remove: {
    name: 'delete_file',
    schema: z.object({ path, recursive: z.literal(true).default(true), dry_run: z.boolean() }),
    operation: told(deleteFile, (args) => `deleted ${listed([args.path])}.`),
  },
  list: {
    name: 'list_directory',
    schema: z.object({ path, cursor: z.string().optional(), limit: z.literal(200).default(200) }),
    operation: listDirectory,
  },
  read: {
    name: 'read_file',
    schema: z.object({
      path,
      page: number,
      offset: z.literal(0).default(0),
      max_bytes: z.literal(100_000).default(100_000),
    }),
    operation: readFile,
  },
  find: { name: 'console find', schema: z.object({ path }), operation: find },
  calls: { name: 'console calls', schema: z.object({ before: number }), operation: earlierCalls },
  undone: { name: 'console calls', schema: z.object({ since: z.number() }), operation: undoneCalls },
  history: { name: 'console history', schema: z.object({ ref: z.string().max(100) }), operation: callHistory },
};
