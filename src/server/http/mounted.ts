import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Core } from '../../core/core.ts';
import { PRINCIPAL } from '../../policy/schema.ts';
import type { Profile } from '../../policy/profile.ts';
import { type Authenticator, authenticatorOf } from './authenticator.ts';
import type { RequestContext } from './context.ts';
import { serveLink } from './link-routes.ts';
import { McpOverHttp } from './mcp-routes.ts';
import { authentication, LINK_PATH, originCheck, rateLimit } from './middleware.ts';
import { createRouter, handle, listenerOf, urlOf } from './router.ts';
import { Tokens } from './tokens.ts';

export interface McpHandlerOptions {
  /** Names the caller's principal, or refuses them with undefined. Default: pymcp's own tokens. */
  authenticate?: (request: IncomingMessage) => string | undefined | Promise<string | undefined>;
}

export type McpHandler = (request: IncomingMessage, response: ServerResponse) => void;

export interface Mounted {
  handler: McpHandler;
  close(): Promise<void>;
}

/** MCP and its links, in another program's server. The routes of the command line are not served. */
export function mount(core: Core, { authenticate }: McpHandlerOptions): Mounted {
  const authenticator: Authenticator = authenticate
    ? { profileOf: async (request) => checked(core, await authenticate(request)), has: () => true }
    : authenticatorOf(core, new Tokens(core));
  const mcp = new McpOverHttp(core);
  const serve = (context: RequestContext): Promise<void> => {
    if (LINK_PATH.test(context.url.pathname)) return serveLink(context);
    // Express takes the prefix that it has matched out of `url`.
    const { originalUrl = context.url.pathname } = context.request as { originalUrl?: string };
    const below = core.settings.http.public_url ? '' : urlOf(originalUrl).pathname.replace(/\/$/, '');
    return mcp.streamable({ ...context, origin: `${context.origin}${below}` });
  };
  const router = createRouter(core).use(originCheck(core), authentication(core, authenticator, true), rateLimit(core));
  return { handler: listenerOf(router.all('*', handle(serve))), close: () => mcp.close() };
}

/** A principal's name is part of its sessions' keys. */
function checked(core: Core, principal: unknown): Profile | undefined {
  if (!principal) return undefined;
  if (typeof principal === 'string' && PRINCIPAL.test(principal)) return core.profile(principal);
  throw new Error('`authenticate` must return up to 64 letters, digits and `._@-`, starting with a letter or digit.');
}
