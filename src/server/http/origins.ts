import type { IncomingHttpHeaders } from 'node:http';
import { isIP } from 'node:net';
import { PymcpError } from '../../base/errors.ts';
import { normalHost } from '../../policy/host-rules.ts';
import type { Policy } from '../../policy/schema.ts';

type Rules = Pick<Policy['http'], 'public_url' | 'allowed_hosts' | 'allowed_origins'>;

/**
 * Keeps web pages from reaching the server by rebinding a name of theirs to its address.
 * Returns where the client reaches the server, and whether a listed page is calling.
 */
export function checkOrigin(
  { host = '', origin }: IncomingHttpHeaders,
  rules: Rules,
): { own: string; listedPage: boolean } {
  const published = rules.public_url === undefined ? undefined : new URL(rules.public_url);
  const name = hostName(host);
  const names = ['localhost', published?.hostname, ...rules.allowed_hosts.map(hostName)];
  // An address cannot be rebound.
  if (name === undefined || !(isIP(name) || names.includes(name))) {
    throw new PymcpError(
      'forbidden',
      'The Host header is not a name of this server.',
      'Ask the operator to set PYMCP_PUBLIC_URL or `http.allowed_hosts`.',
    );
  }
  const listedPage = rules.allowed_origins.some((each) => new URL(each).origin === origin);
  const local = /^https?:\/\/(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/.test(origin ?? '');
  if (origin !== undefined && !listedPage && !local && origin !== published?.origin && origin !== `http://${host}`) {
    throw new PymcpError(
      'forbidden',
      'Pages of that origin may not call this server.',
      'Ask the operator to add it to `http.allowed_origins`.',
    );
  }
  return { own: published?.href.replace(/\/+$/, '') ?? `http://${host}`, listedPage };
}

function hostName(authority: string): string | undefined {
  return normalHost(authority.replace(/:\d{1,5}$/, ''));
}
