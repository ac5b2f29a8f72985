import type { IncomingMessage, ServerResponse } from 'node:http';
import { getLink } from './file-routes.ts';
import { route } from './api.ts';
import { peerOf, sendJson, type Visit } from './context.ts';
import { PymcpError } from '../../base/errors.ts';
import { within } from '../../base/waiting.ts';
import { McpOverHttp } from './mcp-routes.ts';
import type { Runtime } from '../../core/core.ts';
import { checkOrigin } from './origins.ts';
import { Prometheus } from './prometheus.ts';
import { RateLimiter } from './rate-limiter.ts';
import { Tokens } from './tokens.ts';

export interface DoorOptions {
  /** Also serve the HTTP+SSE transport. */
  sse: boolean;
  session: string | undefined;
}

const OPEN_FOR_EACH = 1024;
// More would let a stranger push everything else out of the audit trail.
const AUDITED_LOGINS_A_MINUTE = 60;
const READY_MS = 1000;

/** Every HTTP request passes here: Host and Origin, then the token, then the principal's limits. */
export class FrontDoor {
  readonly #runtime: Runtime;
  readonly #sse: boolean;
  readonly #tokens: Tokens;
  readonly #mcp: McpOverHttp;
  readonly #prometheus: Prometheus;
  readonly #rate: RateLimiter;
  readonly #logins = new RateLimiter(AUDITED_LOGINS_A_MINUTE);
  readonly #open = new Map<string, number>();
  #unauditedLogins = 0;
  #readiness: { at: number; ready: Promise<boolean> } | undefined;

  constructor(runtime: Runtime, options: DoorOptions) {
    this.#runtime = runtime;
    this.#sse = options.sse;
    this.#tokens = new Tokens(runtime);
    this.#mcp = new McpOverHttp(runtime, options.session);
    this.#prometheus = new Prometheus(runtime);
    this.#rate = new RateLimiter(runtime.settings.http.requests_per_minute);
  }

  async answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const runtime = this.#runtime;
    const { own: origin, listedPage } = checkOrigin(request.headers, runtime.settings.http);
    const url = new URL(`http://server${request.url?.startsWith('/') ? request.url : '/'}`);
    if (listedPage && answerPage(request, response)) return;
    if (url.pathname === '/healthz') return sendJson(response, 200, { status: 'ok' });
    if (url.pathname === '/readyz')
      return (await this.#isReady())
        ? sendJson(response, 200, { status: 'ok' })
        : sendJson(response, 503, { status: 'unavailable' });
    const secret = /^\/links\/(\w+)(\/|$)/.exec(url.pathname)?.[1];
    const link = secret === undefined || request.method !== 'GET' ? undefined : runtime.links.find(secret);
    const { authorization } = request.headers;
    const principal =
      link && authorization === undefined && this.#tokens.has(link.principal)
        ? link.principal
        : this.#tokens.principalOf(authorization);
    if (principal === undefined) throw this.#refuseLogin(request, secret !== undefined);
    const visit: Visit = { runtime, profile: runtime.profile(principal), request, response, url, origin };
    this.#admit(visit);
    return link?.principal === principal ? getLink({ ...visit, byLink: true }, link) : this.#dispatch(visit);
  }

  #dispatch(visit: Visit): Promise<void> {
    const { pathname } = visit.url;
    const { method } = visit.request;
    if (pathname === '/mcp' || pathname === '/mcp/') return this.#mcp.streamable(visit);
    if (pathname === '/metrics' && method === 'GET') return this.#prometheus.serve(visit);
    if (this.#sse && pathname === '/sse' && method === 'GET') return this.#mcp.openSse(visit);
    if (this.#sse && pathname === '/messages' && method === 'POST') return this.#mcp.postSse(visit);
    return route(visit);
  }

  #admit({ profile: { principal }, response, url }: Visit): void {
    const count = (step: number): void => void this.#open.set(principal, (this.#open.get(principal) ?? 0) + step);
    // A program's input is paced by the program.
    if (!/^\/api\/runs\/\w+\/stdin$/.test(url.pathname) && !this.#rate.allows(principal)) {
      throw new PymcpError(
        'rate_limited',
        `A principal may make ${this.#runtime.settings.http.requests_per_minute} requests a minute.`,
      );
    }
    if ((this.#open.get(principal) ?? 0) >= OPEN_FOR_EACH)
      throw new PymcpError('rate_limited', `A principal may have ${OPEN_FOR_EACH} requests open.`);
    count(1);
    response.once('close', () => count(-1));
  }

  #refuseLogin(request: IncomingMessage, byLink: boolean): PymcpError {
    this.#prometheus.failedLogins.inc();
    if (this.#logins.allows('')) {
      const reason = byLink
        ? 'unknown link'
        : request.headers.authorization === undefined
          ? 'no token'
          : 'unknown token';
      this.#runtime.audit.note({
        event: 'login',
        outcome: 'refused',
        reason,
        ...peerOf(request),
        repeats: this.#unauditedLogins || undefined,
      });
      this.#unauditedLogins = 0;
    } else {
      this.#unauditedLogins++;
    }
    return byLink
      ? new PymcpError('unauthorized', 'This link has expired.', 'Export the file again.')
      : new PymcpError('unauthorized', 'The request has no valid token.');
  }

  /** Anyone can ask, so the engine is asked at most once a second. */
  #isReady(): Promise<boolean> | boolean {
    const runtime = this.#runtime;
    if (runtime.draining) return false;
    if (!this.#readiness || this.#readiness.at < Date.now() - READY_MS) {
      const asked = runtime.sessions().then(({ launcher }) => launcher.backend.describe(runtime.settings.image));
      this.#readiness = { at: Date.now(), ready: within(5000, asked).then(Boolean, () => false) };
    }
    return this.#readiness.ready;
  }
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
