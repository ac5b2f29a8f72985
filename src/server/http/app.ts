import type { RequestListener } from 'node:http';
import { within } from '../../base/waiting.ts';
import type { Core } from '../../core/core.ts';
import { addConsole } from '../console/front.ts';
import { METADATA_PATH, SingleSignOn } from '../oidc/single-sign-on.ts';
import { addOpenWebUi } from '../open-webui/terminal.ts';
import { addApiRoutes } from './api.ts';
import { type Authenticator, authenticatorOf } from './authenticator.ts';
import { serveLink } from './link-routes.ts';
import { McpOverHttp } from './mcp-routes.ts';
import { authentication, originCheck, rateLimit } from './middleware.ts';
import { Prometheus } from './prometheus.ts';
import { createRouter, handle, listenerOf } from './router.ts';
import { Tokens } from './tokens.ts';
import { addToolRoutes } from './tool-routes.ts';

export interface AppOptions {
  /** Also serve the HTTP+SSE transport. */
  sse: boolean;
  session: string | undefined;
}

const READY_MS = 1000;

/** Every route of the HTTP server, behind Host and Origin, then the token, then the principal's limits. */
export function createApp(core: Core, options: AppOptions): { app: RequestListener; authenticator: Authenticator } {
  const tokens = new Tokens(core);
  const sso = core.settings.oidc && new SingleSignOn(core, core.settings.oidc);
  const authenticator = authenticatorOf(core, tokens, sso);
  const mcp = new McpOverHttp(core, options.session);
  const prometheus = new Prometheus(core.events);
  const isReady = readiness(core);
  const router = createRouter(core)
    .use(originCheck(core))
    .all('/healthz', (c) => c.json({ status: 'ok' }))
    .all('/readyz', async (c) =>
      (await isReady()) ? c.json({ status: 'ok' }) : c.json({ status: 'unavailable' }, 503),
    );
  if (sso)
    router.get(`${METADATA_PATH}/*`, (c) =>
      c.json(sso.metadata(c.var.origin), 200, { 'access-control-allow-origin': '*' }),
    );
  addConsole(router, core, { tokens, sso });
  router
    .use(authentication(core, authenticator), rateLimit(core))
    .on(
      'ALL',
      ['/mcp', '/mcp/'],
      handle((context) => mcp.streamable(context)),
    )
    .all('/links/*', handle(serveLink))
    .get(
      '/metrics',
      handle((context) => prometheus.serve(context)),
    );
  if (options.sse) {
    router.get(
      '/sse',
      handle((context) => mcp.openSse(context)),
    );
    router.post(
      '/messages',
      handle((context) => mcp.postSse(context)),
    );
  }
  addApiRoutes(router);
  addToolRoutes(router);
  addOpenWebUi(router);
  return { app: listenerOf(router), authenticator };
}

/** Anyone can ask, so the engine is asked at most once a second. */
function readiness(core: Core): () => Promise<boolean> {
  let last: { at: number; ready: Promise<boolean> } | undefined;
  return async () => {
    if (core.draining) return false;
    if (!last || last.at < Date.now() - READY_MS) {
      const asked = core.starter().then(({ backend }) => backend.describe(core.settings.image));
      last = { at: Date.now(), ready: within(5000, asked).then(Boolean, () => false) };
    }
    return last.ready;
  };
}
