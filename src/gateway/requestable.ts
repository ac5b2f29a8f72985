import { type HostRule, normalHost } from '../policy/host-rules.ts';
import type { Profile } from '../policy/profile.ts';
import { authorityOf, parseTarget, rulesFor, type Target } from './address-guard.ts';

/** The `host:port` that is meant, if a person may open it. A name alone means HTTPS, or else the one port that is listed. */
export function requestable(mayRequest: HostRule[], asked: string): Target | undefined {
  const [whole, host] = [parseTarget(asked), normalHost(asked)];
  const ports = new Set(mayRequest.flatMap((rule) => rule.ports));
  const meant = whole ? [whole] : host ? [...ports].map((port) => ({ host, port })) : [];
  const listed = meant.filter((target) => rulesFor(mayRequest, target).length > 0);
  return listed.length === 1 ? listed[0] : listed.find(({ port }) => port === 443);
}

/** The profile, with the hosts that a person has opened. */
export function withOpened(profile: Profile, opened: { host: string }[]): Profile {
  const rules = opened.flatMap(({ host }) => rulesOfOpened(profile.mayRequest, host));
  return { ...profile, hosts: [...profile.hosts, ...rules], openHosts: [...profile.openHosts, ...rules] };
}

/** For that host and port alone. It may resolve to a private address only if its entry of `may_request` has the range. */
function rulesOfOpened(mayRequest: HostRule[], opened: string): HostRule[] {
  const target = parseTarget(opened);
  if (!target) return [];
  const { host, port } = target;
  return rulesFor(mayRequest, target).map(({ range }) => ({ host, wildcard: false, ports: [port], range }));
}

/** `target` is `host:port`, or a name alone if a client only looked it up. */
export function howToAllow(mayRequest: HostRule[], target: string): string {
  const found = requestable(mayRequest, target);
  if (found)
    return `To have a person open it, call request_access with \`host: "${authorityOf(found)}"\` and a reason.`;
  const entry = /:\d+$/.test(target) ? `\`${target}\`` : `\`${target}:PORT\`, with the port that is needed`;
  return `The operator can allow it with \`--allow-host\`, in the policy's \`allow_hosts\` or in PYMCP_ALLOW_HOSTS, as ${entry}.`;
}

export function notAllowed(mayRequest: HostRule[], target: string): string {
  return `The sandbox may not reach ${target}. ${howToAllow(mayRequest, target)}`;
}
