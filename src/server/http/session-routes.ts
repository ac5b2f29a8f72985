import { EVERYONE } from '../../core/caller.ts';
import type { Operation } from '../../core/pipeline.ts';
import { deleteSession } from '../../core/sessions/delete-session.ts';
import { listSessions } from '../../core/sessions/list-sessions.ts';
import { stopSession } from '../../core/sessions/stop-session.ts';
import { callerOf, type RequestContext } from './context.ts';
import { sendJson, sendResult } from './responses.ts';

/** An operator gets everyone's. */
export async function getSessions(context: RequestContext): Promise<void> {
  const { core, profile, url, response } = context;
  const owner = url.searchParams.get('principal') ?? (profile.operator ? EVERYONE : profile.principal);
  const args = { owner, limit: Infinity };
  sendResult(
    response,
    (await core.run({ caller: callerOf(context), name: 'sessions list', operation: listSessions, args })).result,
  );
}

export function postStop(context: RequestContext, session: string): Promise<void> {
  return change(context, session, 'sessions stop', stopSession);
}

export async function postGiveWay({ core, url, response }: RequestContext, session: string): Promise<void> {
  const yielding = await (await core.sessions()).giveWay(url.searchParams.get('principal') ?? '', session);
  sendJson(response, 200, { yielding });
}

export function removeSession(context: RequestContext, session: string): Promise<void> {
  return change(context, session, 'sessions delete', deleteSession);
}

async function change(
  context: RequestContext,
  session: string,
  name: string,
  operation: Operation<{ session: string }, object>,
): Promise<void> {
  const { core, profile, url, response } = context;
  const args = { session, owner: url.searchParams.get('principal') ?? profile.principal };
  sendResult(response, (await core.run({ caller: callerOf(context), name, operation, args })).result);
}
