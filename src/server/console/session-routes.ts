import { PymcpError } from '../../base/errors.ts';
import { addFile } from '../../core/files/add-file.ts';
import { guardPath } from '../../fs-guard/path.ts';
import { NAME } from '../../policy/schema.ts';
import { bodyOf, lengthOf, readJson } from '../http/bodies.ts';
import type { RequestContext } from '../http/context.ts';
import { send } from '../http/file-routes.ts';
import { sendResult } from '../http/responses.ts';
import { noSuchRoute, type Router } from '../http/router.ts';
import { sendFrame } from './frame.ts';
import { type Action, ACTIONS } from './session-actions.ts';
import { callerIn, visiting } from './visiting.ts';
import type { Visitor } from './visitor.ts';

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
      inSession((context, visitor, session) =>
        sendFrame(context, callerIn(context, visitor), session, pathIn(context)),
      ),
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
  if (!parsed.success) {
    const causes = parsed.error.issues.map(
      ({ path, message }) => `That ${String(path[0] ?? 'request')} cannot be used: ${message}.`,
    );
    throw new PymcpError('invalid_argument', causes.join(' '));
  }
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
    replace: url.searchParams.has('replace'),
    size: lengthOf(context),
    body: () => bodyOf(context),
  };
  sendResult(
    response,
    (await core.run({ caller: callerIn(context, visitor), name: 'upload', operation: addFile, args })).result,
  );
}
