import { isIP } from 'node:net';

/** One entry of PYMCP_ALLOW_HOSTS. */
export interface HostRule {
  /** A lower-case name or an address. With `wildcard`, the domain whose subdomains match. Absent for a bare range. */
  host?: string;
  wildcard: boolean;
  ports: number[];
  /** Addresses that the host may resolve to although they are not public. */
  range?: { address: string; prefix: number };
}

const WEB_PORTS = [80, 443];
const RULE = /^(\*\.)?(\[[0-9a-f:.]+\]|[^\s:@/*[\]]+)(?::(\d{1,5}))?(?:@(.+))?$/i;

export function parseHostRule(text: string): HostRule | undefined {
  const bareRange = text.includes('/') && !text.includes('@') ? parseRange(text) : undefined;
  if (bareRange) return { wildcard: false, ports: WEB_PORTS, range: bareRange };
  const [, star, written, port, rangeText] = RULE.exec(isIP(text) === 6 ? `[${text}]` : text) ?? [];
  const host = written && normalHost(written);
  const range = rangeText === undefined ? undefined : parseRange(rangeText);
  if (!host || (rangeText !== undefined && !range) || (star && isIP(host))) return undefined;
  if (port !== undefined && (Number(port) < 1 || Number(port) > 65_535)) return undefined;
  return { host, wildcard: Boolean(star), ports: port ? [Number(port)] : WEB_PORTS, range };
}

/** One spelling for each host: lower case, punycode, no closing dot, and an address in its usual form. */
export function normalHost(text: string): string | undefined {
  if (!/^(\[[0-9a-f:.]+\]|[^\s:@/\\?#%[\]]+)$/i.test(text) || !URL.canParse(`http://${text}`)) return undefined;
  const host = new URL(`http://${text}`).hostname.replace(/^\[|\]$|\.$/g, '');
  return isIP(host) || (host.length <= 253 && /^[a-z0-9_-]+(\.[a-z0-9_-]+)*$/.test(host)) ? host : undefined;
}

export function parseRange(text: string): HostRule['range'] {
  const [address = '', prefix, ...rest] = text.split('/');
  const bits = isIP(address) === 4 ? 32 : 128;
  if (!isIP(address) || address.includes('%') || rest.length > 0 || !/^\d{1,3}$/.test(prefix ?? '0')) return undefined;
  return Number(prefix ?? bits) <= bits ? { address, prefix: Number(prefix ?? bits) } : undefined;
}

export function isLoopback(host: string): boolean {
  return host === '::1' || (isIP(host) === 4 && host.startsWith('127.'));
}

/** Whether a sandbox has to put an address on its loopback device for one of these. */
export function needsAddresses(rules: HostRule[]): boolean {
  return rules.some(({ host }) => host === undefined || (isIP(host) !== 0 && !isLoopback(host)));
}
