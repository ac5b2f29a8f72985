import { BlockList, isIP } from 'node:net';
import { matchesWildcard } from '../base/text.ts';
import { isLoopback, normalHost, parseRange } from './host-rules.ts';

type Matcher = (host: string, port: number) => boolean;

/** One entry of a `no_proxy` list, in the forms that curl, Go and Windows take. Undefined if it is none of them. */
export function parseNoProxy(text: string): Matcher | undefined {
  const entry = text.trim().toLowerCase();
  if (entry === '<local>') return (host) => !/[.:]/.test(host);
  if (entry.includes('/')) {
    const range = parseRange(entry.replace(/[[\]]/g, ''));
    if (!range) return undefined;
    const [list, family] = [new BlockList(), (address: string) => (isIP(address) === 6 ? 'ipv6' : 'ipv4')];
    list.addSubnet(range.address, range.prefix, family(range.address));
    return (host) => isIP(host) !== 0 && list.check(host, family(host));
  }
  const [, written = '', only] =
    /^(?:\*?\.)?(.+?)(?::(\d{1,5}))?$/.exec(isIP(entry) === 6 ? `[${entry}]` : entry) ?? [];
  const name = /^[\w.-]*\*[\w.*-]*$/.test(written) ? written : normalHost(written);
  if (!name) return undefined;
  return (host, port) =>
    Number(only ?? port) === port && (matchesWildcard(name, host) || (!isIP(host) && host.endsWith(`.${name}`)));
}

/** Whether a host is reached without the proxy. Loopback always is: the proxy's own would be another machine's. */
export function bypassOf(entries: string[]): Matcher {
  const matchers = entries.flatMap((entry) => parseNoProxy(entry) ?? []);
  return (written, port) => {
    const host = normalHost(isIP(written) === 6 ? `[${written}]` : written) ?? written;
    return isLoopback(host) || /(^|\.)localhost$/.test(host) || matchers.some((matches) => matches(host, port));
  };
}
