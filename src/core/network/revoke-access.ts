import { PymcpError } from '../../base/errors.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';

/** Closes a host that a person had opened, with the connections to it. */
export async function revokeAccess(
  call: Call,
  { host }: { host: string },
  { openedHosts }: Uses<'openedHosts'>,
): Promise<Outcome> {
  call.details.host = host;
  const session = await call.session({ mustExist: true });
  if (!session.openedHosts.some((each) => each.host === host))
    throw new PymcpError('not_found', `${host} is no longer open for this session.`, 'No step is needed.');
  const ending = { outcome: 'revoked' as const, by: call.caller.profile.principal };
  await (await openedHosts()).close(session, (each) => (each.host === host ? ending : undefined));
  return ok({});
}
