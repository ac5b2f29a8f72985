import type { Writable } from 'node:stream';
import { z } from 'zod';
import { PymcpError } from '../../base/errors.ts';
import { listed } from '../../base/text.ts';
import { addFile } from '../../core/files/add-file.ts';
import { type Download, downloadFiles } from '../../core/files/download.ts';
import { listDirectory } from '../../core/files/list-directory.ts';
import { readFile } from '../../core/files/read-file.ts';
import { undo } from '../../core/history/undo.ts';
import { failureOf } from '../../core/outcome.ts';
import type { Operation } from '../../core/pipeline.ts';
import { deleteSession } from '../../core/sessions/delete-session.ts';
import { forkSession } from '../../core/sessions/fork-session.ts';
import { stopSession } from '../../core/sessions/stop-session.ts';
import { callHistory } from '../../core/timeline/call-history.ts';
import { earlierCalls } from '../../core/timeline/earlier-calls.ts';
import { guardPath } from '../../fs-guard/path.ts';
import { NAME } from '../../policy/schema.ts';
import { sessionName } from '../../tools/fields.ts';
import { bodyOf, lengthOf, readJson } from '../http/bodies.ts';
import type { RequestContext } from '../http/context.ts';
import { DOWNLOAD_HEADERS, send } from '../http/file-routes.ts';
import { sendFailure, sendResult } from '../http/responses.ts';
import { noSuchRoute, type Router } from '../http/router.ts';
import { callerIn, visiting } from './visiting.ts';
import type { Visitor } from './visitor.ts';

interface Action {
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

const undoAndTell: Operation<Parameters<typeof undo>[1], object> = async (call, args, services) => {
  const outcome = await undo(call, args, services);
  if (outcome.status !== 'ok' || call.dryRun) return outcome;
  const { created, modified, deleted, counts } = outcome.changes;
  const changed = listed([...created, ...modified, ...deleted], counts.created + counts.modified + counts.deleted);
  const back = `In the console, the user took the session back to before checkpoint ${args.checkpoint}${args.variables ? ', variables too' : ''}.`;
  await call.opened?.inbox.add({ notes: [changed ? `${back} That changed ${changed}.` : back] });
  return outcome;
};

const ACTIONS: Record<string, Action> = {
  stop: { name: 'sessions stop', schema: z.object({}), operation: stopSession, forOperators: true },
  delete: { name: 'sessions delete', schema: z.object({}), operation: deleteSession, forOperators: true },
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
    operation: undoAndTell,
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
  calls: { name: 'console calls', schema: z.object({ before: number }), operation: earlierCalls },
  history: {
    name: 'console history',
    schema: z.object({ ref: z.string().max(100) }),
    operation: callHistory,
  },
};

export function addSessionRoutes(router: Router): void {
  const inSession = (
    handler: (context: RequestContext, visitor: Visitor, session: string, action: string) => Promise<void>,
  ) =>
    visiting((context, visitor, { session = '', action = '' }) => {
      if (!NAME.test(session)) throw noSuchRoute();
      return handler(context, visitor, session, action);
    });
  const pathIn = ({ url }: RequestContext): string => url.searchParams.get('path') || '.';
  router
    .get(
      '/console/sessions/:session/download',
      inSession((context, visitor, session) =>
        send(context, { session, path: pathIn(context) }, callerIn(context, visitor)),
      ),
    )
    .get(
      '/console/sessions/:session/frame',
      inSession((context, visitor, session) => sendFrame(context, visitor, session, pathIn(context))),
    )
    .put(
      '/console/sessions/:session/upload',
      inSession((context, visitor, session) => upload(context, visitor, session, pathIn(context))),
    )
    .post('/console/sessions/:session/:action', inSession(act));
}

async function act(context: RequestContext, visitor: Visitor, session: string, wanted: string): Promise<void> {
  if (!Object.hasOwn(ACTIONS, wanted)) throw noSuchRoute();
  const { name, schema, operation, forOperators } = ACTIONS[wanted] as Action;
  const owner = context.url.searchParams.get('owner') ?? visitor.principal;
  if (owner !== visitor.principal && !forOperators)
    throw new PymcpError('forbidden', 'Only its owner can look inside a session.');
  const parsed = schema.safeParse(await readJson(context));
  if (!parsed.success) throw new PymcpError('invalid_argument', z.prettifyError(parsed.error));
  const { result, pictures } = await context.core.run<object, object>({
    caller: { ...callerIn(context, visitor), dialog: context.url.searchParams.get('dialog') ?? undefined },
    name,
    args: { ...parsed.data, session, owner: forOperators ? owner : undefined },
    // Looking must not make a session that has been deleted.
    operation: async (call, args, services) => (
      await call.session({ mustExist: true }), operation(call, args as never, services)
    ),
  });
  sendResult(context.response, Object.assign(result, { pictures }));
}

async function upload(context: RequestContext, visitor: Visitor, session: string, path: string): Promise<void> {
  const { core, url, profile, response } = context;
  const target = { session, folder: guardPath(path, profile.roots), label: 'upload in the console' };
  const args = {
    ...target,
    name: url.searchParams.get('name') ?? '',
    size: lengthOf(context),
    body: () => bodyOf(context),
  };
  sendResult(
    response,
    (await core.run({ caller: callerIn(context, visitor), name: 'upload', operation: addFile, args })).result,
  );
}

/** A page or drawing that a sandbox made: with no origin and no network, and no script unless the person asks. */
async function sendFrame(context: RequestContext, visitor: Visitor, session: string, path: string): Promise<void> {
  const { core, url, response } = context;
  const policy = [
    ...(url.searchParams.has('scripts')
      ? ['sandbox allow-scripts', "script-src 'unsafe-inline' 'unsafe-eval' data:"]
      : ['sandbox']),
    "default-src 'none'; style-src 'unsafe-inline' data:; img-src data: blob:; font-src data:; media-src data:",
    "form-action 'none'; base-uri 'none'; frame-ancestors 'self'",
  ];
  const open = ({ length }: Download): Writable => {
    if (length === undefined) throw new PymcpError('is_a_directory', 'That is a folder.');
    return response.writeHead(200, {
      ...DOWNLOAD_HEADERS,
      'content-type': /\.svg$/i.test(path) ? 'image/svg+xml' : 'text/html; charset=utf-8',
      'content-security-policy': policy.join('; '),
      'x-dns-prefetch-control': 'off',
      'referrer-policy': 'no-referrer',
    });
  };
  const { result } = await core.run({
    caller: callerIn(context, visitor),
    name: 'download',
    operation: downloadFiles,
    args: { session, path, open },
  });
  if (result.status !== 'ok') sendFailure(response, failureOf(result));
}
