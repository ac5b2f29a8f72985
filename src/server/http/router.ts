import type { RequestListener } from 'node:http';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { type Handler, Hono } from 'hono';
import { PymcpError } from '../../base/errors.ts';
import { ignore } from '../../base/waiting.ts';
import type { Core } from '../../core/core.ts';
import type { RequestContext } from './context.ts';
import { sendError } from './responses.ts';

export interface RouterEnv {
  Bindings: HttpBindings;
  Variables: { url: URL; origin: string; context: RequestContext };
}

export type Router = Hono<RouterEnv>;

/** Routes match the path as it was sent, so that an escaped slash or line end in a file's name is part of the name. */
export function createRouter(core: Core): Router {
  const router = new Hono<RouterEnv>({ getPath: (_, options) => urlOf(options?.env?.incoming.url).pathname });
  router.use((c, next) => {
    c.set('url', urlOf(c.env.incoming.url));
    return next();
  });
  router.notFound(() => {
    throw noSuchRoute();
  });
  router.onError((error, c) => {
    sendError(c.env.outgoing, error, core);
    return RESPONSE_ALREADY_SENT;
  });
  return router;
}

/** Handlers write Node's own response, since a transfer through web streams would be slower. */
export function handle(
  handler: (context: RequestContext, parameters: Record<string, string>) => Promise<void>,
): Handler<RouterEnv> {
  return async (c) => {
    // The router would answer it as a GET, which here starts sandboxes and transfers.
    if (c.env.incoming.method === 'HEAD') throw noSuchRoute();
    await handler(c.var.context, c.req.param());
    return RESPONSE_ALREADY_SENT;
  };
}

export function listenerOf(router: Router): RequestListener {
  const options = { hostname: 'server', overrideGlobalObjects: false, autoCleanupIncoming: false };
  const listener = getRequestListener((request, env) => router.fetch(request, env), options);
  // Each pipeline adds several listeners, and Node's warning of a leak would break the log's JSON.
  return (request, response) => void listener(request, response.setMaxListeners(32).on('error', ignore));
}

export function urlOf(target: string | undefined): URL {
  return new URL(`http://server${target?.startsWith('/') ? target : '/'}`);
}

export function noSuchRoute(): PymcpError {
  return new PymcpError('not_found', 'There is no such route.', 'MCP is at /mcp. docs/http.md lists the other routes.');
}
