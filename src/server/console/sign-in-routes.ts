import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import type { Context, Handler } from 'hono';
import { asPymcpError, PymcpError } from '../../base/errors.ts';
import { randomName } from '../../base/files.ts';
import { sha256 } from '../../base/text.ts';
import type { Core } from '../../core/core.ts';
import { LOCAL } from '../../policy/profile.ts';
import { wholeBody } from '../http/bodies.ts';
import { peerOf } from '../http/context.ts';
import { refusedLogins } from '../http/middleware.ts';
import { sendPage } from '../http/pages.ts';
import { sendJson } from '../http/responses.ts';
import { Refused } from '../http/refused.ts';
import type { Router, RouterEnv } from '../http/router.ts';
import type { Tokens } from '../http/tokens.ts';
import type { SingleSignOn } from '../oidc/single-sign-on.ts';
import { baseOf, readCookie, writeCookie } from './cookies.ts';
import { type Attempt, beginSignIn, finishSignIn } from './provider-sign-in.ts';
import { type SignIn, signInsOf } from './sign-ins.ts';
import { type Visitor, visitorOf } from './visitor.ts';

/** With neither, as on a desktop, only a link signs in. */
export interface WaysIn {
  tokens?: Tokens;
  sso?: SingleSignOn;
}

type C = Context<RouterEnv>;

const SIGN_IN_MS = 8 * 3600_000;
const ATTEMPT_SECS = 1800;

export function currentSignIn(core: Core, c: C): SignIn | undefined {
  const found = signInsOf(core).cookies.find(readCookie(c, 'console'));
  if (!found || found.isStillGood?.() === false) return undefined;
  // The roles are those of the present policy.
  return { ...found, visitor: visitorOf(core.profiles.of(found.principal, found.visitor.groups), found.visitor) };
}

/** The provider still knows this browser, and would sign the same person in again silently. */
export function askWhoNextTime(c: C): void {
  writeCookie(c, 'anew', 'true', 365 * 86_400);
}

/** Another port of the same host is the same site to a cookie, but not the same origin. */
export function requireOwnPage(c: C): void {
  // A picture that another host of the domain embeds comes with the cookie, and with no origin.
  const { origin = baseOf(c).origin, 'sec-fetch-site': site } = c.env.incoming.headers;
  if (origin !== baseOf(c).origin || site === 'same-site')
    throw new PymcpError('forbidden', "Only the console's own page may ask that.");
}

/** The page itself, and the ways to a cookie. */
export function addSignInRoutes(router: Router, core: Core, { tokens, sso }: WaysIn): void {
  const { cookies, links } = signInsOf(core);
  const report = refusedLogins(core);
  const provider = sso?.policy.client_id ? sso : undefined;

  const begin = (c: C, visitor: Visitor, by: string, isStillGood?: () => boolean): void => {
    const expires = tokens ? Date.now() + SIGN_IN_MS : Infinity;
    const earlier = cookies.take(readCookie(c, 'console'));
    // Another tab may have just signed in, and has that token in its page.
    const csrf = earlier?.visitor.principal === visitor.principal ? earlier.csrf : randomName(16);
    writeCookie(c, 'console', cookies.add({ principal: visitor.principal, visitor, csrf, expires, isStillGood }));
    core.events.emit('signedIn', { principal: visitor.principal, name: visitor.name, by, ...peerOf(c.env.incoming) });
  };

  const page = (c: C, problem?: string): Promise<void> => {
    const { visitor, csrf } = (problem ? undefined : currentSignIn(core, c)) ?? {};
    const ways = { provider: provider !== undefined, token: tokens !== undefined };
    return sendPage(c.env.outgoing, 'console', { base: baseOf(c).pathname, visitor, csrf, ways, problem });
  };

  const byKeyOrToken = async (c: C): Promise<void> => {
    const { incoming: request, outgoing: response } = c.env;
    requireOwnPage(c);
    const stranger = { ...core.profile(LOCAL), principal: '' };
    const given = new URLSearchParams(
      String(await wholeBody({ core, profile: stranger, request, response, url: c.var.url }, 4096)),
    );
    const credentials = { headers: { authorization: `Bearer ${given.get('token') ?? ''}` } };
    const [link, principal] = [links.take(given.get('key') ?? ''), tokens?.principalOf(credentials)];
    if (link) begin(c, link.visitor, 'link');
    else if (principal)
      begin(c, visitorOf(core.profile(principal), { byToken: true }), 'token', tokens?.watch(credentials));
    else {
      report(request, given.has('key') ? 'unknown link' : 'unknown token');
      throw new PymcpError(
        'unauthorized',
        given.has('key') ? 'This link has been used, or has expired.' : 'That is not a token of this server.',
      );
    }
    sendJson(response, 200, { status: 'ok' });
  };

  router.on('GET', ['/console', '/console/'], sent(page)).post('/console/sign-in', sent(byKeyOrToken));
  if (!provider) return;

  const redirecting = (to: (c: C, callback: string) => Promise<string>): Handler<RouterEnv> =>
    sent(async (c) => {
      try {
        const location = await to(c, `${baseOf(c).href}/callback`);
        c.env.outgoing
          .writeHead(303, { location, 'cache-control': 'no-store', 'referrer-policy': 'no-referrer' })
          .end();
      } catch (error) {
        report(c.env.incoming, asPymcpError(error).message, error);
        if (error instanceof Refused) askWhoNextTime(c);
        await page(
          c,
          error instanceof Refused
            ? `${error.message} ${error.nextStep} Or sign in with another account.`
            : asPymcpError(error).message,
        );
      }
    });

  router.get(
    '/console/sign-in',
    redirecting(async (c, callback) => {
      const wanted = { page: c.var.url.searchParams.get('page') ?? '', anew: readCookie(c, 'anew') !== undefined };
      const { url, attempt } = await beginSignIn(provider, callback, wanted);
      writeCookie(c, cookieOf(attempt.state), new URLSearchParams({ ...attempt }).toString(), ATTEMPT_SECS);
      return url;
    }),
  );
  router.get(
    '/console/callback',
    redirecting(async (c, callback) => {
      const cookie = cookieOf(c.var.url.searchParams.get('state') ?? '');
      const attempt: Partial<Attempt> = Object.fromEntries(new URLSearchParams(readCookie(c, cookie)));
      writeCookie(c, cookie, '');
      begin(c, await finishSignIn(provider, new URL(callback + c.var.url.search), attempt), 'provider');
      writeCookie(c, 'anew', '');
      return `${baseOf(c).href}#${attempt.page ?? ''}`;
    }),
  );
}

function cookieOf(state: string): `login_${string}_` {
  return `login_${sha256(state).slice(0, 12)}_`;
}

export function sent(handler: (c: C) => Promise<void>): Handler<RouterEnv> {
  return async (c) => {
    await handler(c);
    return RESPONSE_ALREADY_SENT;
  };
}
