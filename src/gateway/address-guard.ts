import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { type HostRule, normalHost } from '../policy/host-rules.ts';

export interface Target {
  host: string;
  port: number;
}

/** `host:port`, as a CONNECT request gives it. */
export function parseTarget(authority: string): Target | undefined {
  const [, written, port] = /^(.{1,300}):(\d{1,5})$/.exec(authority) ?? [];
  const host = written && normalHost(written);
  return host && Number(port) >= 1 && Number(port) <= 65_535 ? { host, port: Number(port) } : undefined;
}

export function authorityOf({ host, port }: Target): string {
  return `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
}

/** Decided on the name alone: looking up a name that is not allowed would itself carry data out. */
export function rulesFor(rules: HostRule[], { host, port }: Target): HostRule[] {
  return rules.filter((rule) => {
    if (!rule.ports.includes(port)) return false;
    if (rule.host === undefined) return isIP(host) !== 0 && inRange(host, rule);
    return rule.wildcard ? !isIP(host) && host.endsWith(`.${rule.host}`) : host === rule.host;
  });
}

/** A public address is allowed; any other only if the operator listed it, or a range that holds it. */
export function mayConnect(matching: HostRule[], address: string): boolean {
  if (!isIP(address) || address.includes('%')) return false;
  return matching.some((rule) => isPublic(address) || inRange(address, rule) || rule.host === address);
}

export function isPublic(address: string): boolean {
  const parsed = ipaddr.process(address);
  // Outside 2000::/3, IPv6 has no public addresses, but several forms that embed an IPv4 one.
  const routed = parsed.kind() === 'ipv4' || parsed.match(ipaddr.parse('2000::'), 3);
  return routed && parsed.range() === 'unicast';
}

function inRange(address: string, { range }: HostRule): boolean {
  const parsed = ipaddr.process(address);
  const base = range && ipaddr.parse(range.address);
  return range !== undefined && base?.kind() === parsed.kind() && parsed.match(base, range.prefix);
}
