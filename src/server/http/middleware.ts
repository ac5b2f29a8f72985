import type { IncomingMessage, ServerResponse } from 'node:http';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import type { MiddlewareHandler } from 'hono';
import { hasCode, messageOf, PymcpError } from '../../base/errors.ts';
import type { Core } from '../../core/core.ts';
import { type Acting, actingFor } from './acting.ts';
import type { Authenticator } from './authenticator.ts';
import { peerOf } from './context.ts';
import { checkOrigin } from './origins.ts';
import { RateLimiter } from './rate-limiter.ts';
import { InsufficientScope, Refused } from './refused.ts';
import type { RouterEnv } from './router.ts';

type Middleware = MiddlewareHandler<RouterEnv>;

/** The secret, and what follows it. Only a mounted handler has something before. */
export const LINK_PATH = /\/links\/(\w+)(?:\/(.*))?$/;
/** A front end asks for these before anyone is there. MCP says for itself which of its messages need a user. */
const NEED_NO_USER = /^\/(mcp\/?|sse|messages|(open-webui\/)?(openapi\.json|api\/config|system))$/;
const OPEN_FOR_EACH = 1024;
// More would let a stranger push everything else out of the audit log.
const REPORTED_LOGINS_A_MINUTE = 60;

/** Checks Host and Origin. */
export function originCheck({ settings }: Core): Middleware {
  return async (c, next) => {
    const { own, listedPage } = checkOrigin(c.env.incoming.headers, settings.http);
    c.set('origin', own);
    return listedPage && answerPage(c.env.incoming, c.env.outgoing) ? RESPONSE_ALREADY_SENT : next();
  };
}

/** Puts failed logins in the audit log. */
export function refusedLogins(core: Core): (request: IncomingMessage, reason: string, error?: unknown) => void {
  const logins = new RateLimiter(REPORTED_LOGINS_A_MINUTE);
  let unreported = 0;
  return (request, reason, error) => {
    const principal = error instanceof Refused ? error.principal : undefined;
    const reported = logins.allows('');
    core.events.emit(
      'loginRefused',
      { principal, reason, ...peerOf(request), repeats: unreported || undefined },
      reported,
    );
    unreported = reported ? 0 : unreported + 1;
  };
}

/** By a token, or by the secret of a link. That opens no other route, so it may stand `anywhere` only if there is none. */
export function authentication(core: Core, authenticator: Authenticator, anywhere = false): Middleware {
  const report = refusedLogins(core);
  return async (c, next) => {
    const { incoming: request, outgoing: response } = c.env;
    const { url, origin } = c.var;
    const secret = anywhere || url.pathname.startsWith('/links/') ? LINK_PATH.exec(url.pathname)?.[1] : undefined;
    const link = secret === undefined ? undefined : core.links.find(secret);
    const hasToken = request.headers.authorization !== undefined;
    const refuse = (reason: string, error: unknown): never => {
      const lacksScope = error instanceof InsufficientScope;
      const challenge = authenticator.challenge?.(
        origin,
        lacksScope ? 'insufficient_scope' : hasToken ? 'invalid_token' : undefined,
      );
      if (challenge && (lacksScope || hasCode(error, 'unauthorized')))
        response.setHeader('www-authenticate', challenge);
      if (hasCode(error, 'unauthorized', 'forbidden')) report(request, reason, error);
      throw error;
    };
    const holder =
      (link && !hasToken && authenticator.has(link.principal)
        ? core.profile(link.principal)
        : await authenticator.profileOf(request).catch((error: unknown) => refuse(messageOf(error), error))) ??
      (secret === undefined
        ? refuse(
            hasToken ? 'unknown token' : 'no token',
            new PymcpError('unauthorized', 'The request has no valid token.'),
          )
        : refuse('unknown link', new PymcpError('unauthorized', 'This link has expired.', 'Ask for a new one.')));
    let who: Acting & { requireUser?: () => never };
    try {
      who = actingFor(core, holder, request);
    } catch (error) {
      const requireUser = (): never => refuse(messageOf(error), error);
      who = anywhere || NEED_NO_USER.test(url.pathname) ? { profile: holder, requireUser } : requireUser();
    }
    const own = link?.principal === who.profile.principal ? link : undefined;
    c.set('context', { core, ...who, request, response, url, origin, link: own });
    return next();
  };
}

/** Bounds each principal's requests: in a minute, and at once. */
export function rateLimit({ settings }: Core): Middleware {
  const rate = new RateLimiter(settings.http.requests_per_minute);
  const open = new Map<string, number>();
  return (c, next) => {
    const {
      profile: { principal },
      response,
      url,
    } = c.var.context;
    const count = (step: number): void => void open.set(principal, (open.get(principal) ?? 0) + step);
    // A program's input is paced by the program.
    if (!/^\/api\/runs\/\w+\/stdin$/.test(url.pathname) && !rate.allows(principal))
      throw new PymcpError(
        'rate_limited',
        `A principal may make ${settings.http.requests_per_minute} requests a minute.`,
      );
    if ((open.get(principal) ?? 0) >= OPEN_FOR_EACH)
      throw new PymcpError('rate_limited', `A principal may have ${OPEN_FOR_EACH} requests open.`);
    count(1);
    response.once('close', () => count(-1));
    return next();
  };
}

/** Lets a listed web page read the answer. True if the request was only its question whether it may. */
function answerPage(request: IncomingMessage, response: ServerResponse): boolean {
  response.setHeader('access-control-allow-origin', request.headers.origin ?? '').setHeader('vary', 'origin');
  response.setHeader('access-control-expose-headers', 'mcp-session-id, www-authenticate');
  if (request.method !== 'OPTIONS') return false;
  const headers = request.headers['access-control-request-headers'] ?? '';
  response
    .writeHead(204, {
      'access-control-allow-methods': 'GET, POST, PUT, DELETE',
      'access-control-allow-headers': headers,
    })
    .end();
  return true;
}
