import type { RequestListener } from 'node:http';
import type { Core } from '../../core/core.ts';
import { LOCAL } from '../../policy/profile.ts';
import { NAME } from '../../policy/schema.ts';
import { addConsoleBack } from '../console/back.ts';
import type { RequestContext } from './context.ts';
import { getArchive, getFile, getVolume, putArchive, putFile } from './file-routes.ts';
import { getDiff, postApply } from './project-routes.ts';
import { createRouter, handle, listenerOf, noSuchRoute, type Router } from './router.ts';
import { Runs } from './run-routes.ts';
import { getSessions, postGiveWay, postStop, removeSession } from './session-routes.ts';

const SESSION = '/api/sessions/:session';

/** The same on the control socket and on HTTP. docs/http.md describes them. */
export function addApiRoutes(router: Router): void {
  const runs = new Runs();
  router
    .get('/api/sessions', handle(getSessions))
    .post(`${SESSION}/stop`, inSession(postStop))
    .delete(SESSION, inSession(removeSession))
    .get(`${SESSION}/files/:path{.+}`, inSession(getFile))
    .put(`${SESSION}/files/:path{.+}`, inSession(putFile))
    .get(`${SESSION}/archive`, inSession(getArchive))
    .put(`${SESSION}/archive`, inSession(putArchive))
    .get(`${SESSION}/diff`, inSession(getDiff))
    .post(`${SESSION}/apply`, inSession(postApply))
    .post(
      '/api/runs',
      handle((context) => runs.start(context)),
    );
  for (const what of ['files', 'stdin', 'answer', 'interrupt'] as const)
    router.post(
      `/api/runs/:id/${what}`,
      handle((context, { id = '' }) => runs.feed(context, id, what)),
    );
}

/** The socket's folder admits only its owner, who is the operator. */
export function controlListener(core: Core): RequestListener {
  const router = createRouter(core).use((c, next) => {
    const profile = { ...core.profile(LOCAL), operator: true };
    c.set('context', { core, profile, request: c.env.incoming, response: c.env.outgoing, url: c.var.url });
    return next();
  });
  addApiRoutes(router);
  router.get(`${SESSION}/volume`, inSession(getVolume)).post(`${SESSION}/give-way`, inSession(postGiveWay));
  addConsoleBack(router, core);
  return listenerOf(router);
}

function inSession(handler: (context: RequestContext, session: string) => Promise<void>): ReturnType<typeof handle> {
  return handle((context, { session = '' }) => {
    if (!NAME.test(session)) throw noSuchRoute();
    return handler(context, session);
  });
}
