import { PymcpError } from '../../base/errors.ts';
import { formatSeconds, shorten } from '../../base/text.ts';
import { authorityOf, parseTarget, rulesFor, type Target } from '../../gateway/address-guard.ts';
import { requestable } from '../../gateway/requestable.ts';
import { normalHost } from '../../policy/host-rules.ts';
import type { Profile } from '../../policy/profile.ts';
import type { Session } from '../../sessions/session.ts';
import type { Call } from '../call.ts';
import { type JobServices, runAsJob } from '../jobs/as-job.ts';
import type { JobFields } from '../jobs/job.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';

export interface Opened extends JobFields {
  host: string;
  expires?: string;
}

export async function requestAccess(
  call: Call,
  args: { host: string; reason: string },
  services: JobServices & Uses<'openedHosts'>,
): Promise<Outcome<Opened>> {
  Object.assign(call.details, { host: shorten(args.host, 300), stated_reason: args.reason });
  const { profile } = call.caller;
  const given = parseTarget(args.host) ?? parseTarget(`${args.host}:443`);
  if (given && rulesFor(profile.openHosts, given).length > 0) {
    call.notices.push('The policy allows that host already, so nobody was asked.');
    return ok({ host: authorityOf(given) });
  }
  const host = authorityOf(requireListed(profile, args.host));
  call.details.host = host;
  call.tryOut = undefined;

  const run = async (_: unknown, session: Session): Promise<Outcome<Opened>> => {
    services.events.emit('access', { ...call.record, host, outcome: 'requested' });
    const { seconds } = await call.gate.pass(() => {
      // The policy can change while the person decides.
      requireListed(session.profile, host);
      const { request_secs } = services.settings.network;
      return {
        seconds: request_secs,
        act: { kind: 'access' as const, destructive: true, dryRun: false },
        preview:
          `Would let code in this session connect to ${host}, for ${formatSeconds(request_secs)}. ` +
          'That host can then be sent anything in the session: its files, its variables and its shared folders.',
        parts: () => [{ title: "The reason, in the model's own words, which nobody has checked", text: args.reason }],
      };
    });
    await call.sandbox();
    const expires = Date.now() + seconds * 1000;
    await (await services.openedHosts()).open(session, { host, expires });
    return ok({ host, expires: new Date(expires).toISOString() });
  };
  return runAsJob(call, { kind: 'approval', summary: `request_access ${host}`, waitSecs: 3600, run }, services);
}

function requireListed({ mayRequest }: Profile, asked: string): Target {
  const target = requestable(mayRequest, asked);
  if (target) return target;
  if (!parseTarget(asked) && !normalHost(asked))
    throw new PymcpError('invalid_argument', '`host` must be one name or `name:port`, with no scheme, path or `*`.');
  throw new PymcpError(
    'forbidden',
    `${asked} is not among the hosts that a person may open. Nothing was opened.`,
    'If it needs another port than 443, give that. Otherwise ask the operator to list it in `network.may_request`.',
  );
}
