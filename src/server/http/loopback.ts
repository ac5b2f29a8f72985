import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Core } from '../../core/core.ts';
import { serveWithPreviews } from '../preview/serve.ts';
import { serveLink } from './link-routes.ts';
import { authentication, originCheck, rateLimit } from './middleware.ts';
import { createRouter, handle, listenerOf } from './router.ts';

/** Links and previews, and nothing else, for a server that is not on HTTP. Returns the origin of the links. */
export async function serveLinks(core: Core, until: AbortSignal): Promise<string> {
  const authenticator = { profileOf: async () => undefined, has: () => true };
  const router = createRouter(core)
    .use(originCheck(core), authentication(core, authenticator), rateLimit(core))
    .all('/links/*', handle(serveLink));
  const server = createServer({ requestTimeout: 0 }).unref();
  serveWithPreviews(server, core, { domain: new URL('http://localhost'), authenticator, others: listenerOf(router) });
  until.addEventListener('abort', () => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
