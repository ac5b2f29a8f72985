import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Core } from '../../core/core.ts';
import { serveLink } from './link-routes.ts';
import { authentication, originCheck, rateLimit } from './middleware.ts';
import { createRouter, handle, listenerOf } from './router.ts';

/** Links, and nothing else, for a server that is not on HTTP. Returns their origin. */
export async function serveLinks(core: Core, until: AbortSignal): Promise<string> {
  const byLinkAlone = authentication(core, { profileOf: async () => undefined, has: () => true });
  const router = createRouter(core)
    .use(originCheck(core), byLinkAlone, rateLimit(core))
    .all('/links/*', handle(serveLink));
  const server = createServer({ requestTimeout: 0 }, listenerOf(router)).unref();
  until.addEventListener('abort', () => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
