import { PymcpError } from '../../base/errors.ts';
import { callFor, sendJson, type Visit } from './context.ts';

/** An operator gets everyone's. */
export async function listSessions({ runtime, profile, response, url }: Visit): Promise<void> {
  const owner = url.searchParams.get('principal') ?? (profile.operator ? undefined : profile.principal);
  requireRight(profile, owner);
  sendJson(response, 200, { status: 'ok', sessions: await (await runtime.sessions()).list(owner) });
}

export async function stopSession(visit: Visit, name: string, remove: boolean): Promise<void> {
  const { runtime, profile, url } = visit;
  const owner = url.searchParams.get('principal') ?? profile.principal;
  requireRight(profile, owner);
  const call = callFor({ ...visit, profile: runtime.profile(owner) }, remove ? 'sessions delete' : 'sessions stop', {
    session: name,
  });
  const who = { principal: profile.principal, owner };
  let outcome = 'failed';
  try {
    const session = await call.session({ mustExist: true });
    runtime.audit.require(call.entry('call', 'begun', who));
    await (await runtime.sessions()).stop(session, { remove });
    outcome = 'ok';
    sendJson(visit.response, 200, { status: 'ok', session: name });
  } finally {
    runtime.audit.note(call.entry('call', outcome, who));
    call.end();
  }
}

function requireRight(profile: Visit['profile'], owner: string | undefined): void {
  if (!profile.operator && owner !== profile.principal)
    throw new PymcpError('forbidden', "Only an operator may reach another principal's sessions.");
}
