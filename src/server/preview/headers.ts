import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';

// What passes between a browser and an app in a sandbox.

const OUR_COOKIE = /^(__Host-)?pymcp_/;
const ONE_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade)$/;
/** A proxy in front may add the person's address, or their sign-in. */
const FROM_A_PROXY = /^(forwarded|x-forwarded-.*|x-real-ip|x-auth-request-.*|x-amzn-oidc-.*|x-goog-.*|cf-.*)$/;
/** These would act on a proxy, on other hosts of the domain, or let other origins read the app. */
const BEYOND_THE_PAGE =
  /^(transfer-encoding|x-accel-.*|x-sendfile|clear-site-data|strict-transport-security|alt-svc|access-control-.*)$/;

export function cookieNameAt({ protocol }: URL): string {
  return `${protocol === 'https:' ? '__Host-' : ''}pymcp_preview`;
}

export function cookiesOf({ cookie = '' }: IncomingHttpHeaders): string[] {
  return cookie.split(/;\s*/).filter(Boolean);
}

/** Previews are one site to a browser, which so sends a preview's cookie along with another preview's requests. */
export function isFromOwnPage(headers: IncomingHttpHeaders, own: URL): boolean {
  const { origin = own.origin, 'sec-fetch-site': site = 'none' } = headers;
  // A page that sends no referrer gives `null` as the origin of its own forms.
  return site === 'same-origin' || (site === 'none' && origin === own.origin);
}

export function forApp(headers: IncomingHttpHeaders, own: URL): OutgoingHttpHeaders {
  const { cookie: _, ...kept } = without(headers, ONE_HOP, FROM_A_PROXY);
  const cookie = cookiesOf(headers).filter((each) => !OUR_COOKIE.test(each));
  return {
    ...kept,
    ...(cookie.length > 0 && { cookie: cookie.join('; ') }),
    host: own.host,
    'x-forwarded-host': own.host,
    'x-forwarded-proto': own.protocol.slice(0, -1),
  };
}

export function forBrowser(headers: IncomingHttpHeaders): OutgoingHttpHeaders {
  const cookies = (headers['set-cookie'] ?? []).filter((each) => !each.toLowerCase().includes('pymcp_'));
  return {
    ...without(headers, ONE_HOP, BEYOND_THE_PAGE),
    'set-cookie': cookies.map((each) => each.replace(/;\s*domain\s*=[^;]*/gi, '')),
    'content-security-policy': [headers['content-security-policy'] ?? [], "frame-ancestors 'self'"].flat().join(', '),
    'cross-origin-opener-policy': 'same-origin',
    'cross-origin-resource-policy': 'same-origin',
    'origin-agent-cluster': '?1',
    // A shared cache would give the page to those who have no link.
    'cache-control': `private, ${headers['cache-control']?.replace(/\bpublic\b,?/i, '').trim() || 'no-cache'}`,
  };
}

function without(headers: IncomingHttpHeaders, ...names: RegExp[]): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !names.some((each) => each.test(name))));
}
