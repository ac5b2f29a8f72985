import type { Context } from 'hono';
import { getCookie } from 'hono/cookie';
import { serialize } from 'hono/utils/cookie';
import type { RouterEnv } from '../http/router.ts';

/** Each attempt to sign in has a cookie of its own, since two tabs may be at it. `again` is set after a sign-out. */
type Kind = 'console' | 'anew' | `login_${string}_`;

/** Where the browser has the server: at its public address, or straight at its port. */
export function baseOf(c: Context<RouterEnv>): URL {
  const [published, host] = [new URL(`${c.var.origin}/console`), c.env.incoming.headers.host];
  return published.host === host ? published : new URL(`http://${host}/console`);
}

/** Browsers do not keep ports apart, so the name does. Over TLS, the prefix keeps other hosts of the domain from setting it. */
function nameOf(kind: Kind, { protocol, port }: URL): string {
  return `${protocol === 'https:' ? '__Host-' : ''}pymcp_${kind}${port}`;
}

export function readCookie(c: Context<RouterEnv>, kind: Kind): string | undefined {
  return getCookie(c, nameOf(kind, baseOf(c)));
}

/** Lax, as people arrive from their provider and from links in chats. Nothing is changed without the CSRF token. */
export function writeCookie(c: Context<RouterEnv>, kind: Kind, value: string, seconds?: number): void {
  const base = baseOf(c);
  const secure = base.protocol === 'https:';
  const options = {
    httpOnly: true,
    sameSite: 'Lax',
    secure,
    path: secure ? '/' : base.pathname,
    maxAge: value ? seconds : 0,
  } as const;
  c.env.outgoing.appendHeader('set-cookie', serialize(nameOf(kind, base), value, options));
}
