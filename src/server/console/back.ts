import { PymcpError } from '../../base/errors.ts';
import { MB } from '../../base/text.ts';
import { ignore, within } from '../../base/waiting.ts';
import type { Core } from '../../core/core.ts';
import { ok } from '../../core/outcome.ts';
import { PRINCIPAL } from '../../policy/schema.ts';
import { frontEndOf, SIGNED_IN } from '../../policy/people.ts';
import { DOWNLOAD_HEADERS } from '../http/file-routes.ts';
import { sendJson, sendResult } from '../http/responses.ts';
import { handle, noSuchRoute, type Router } from '../http/router.ts';
import { addApprovalRoutes } from './approval-routes.ts';
import { addSessionRoutes } from './session-routes.ts';
import type { SessionRow } from './shapes.ts';
import { signInsOf } from './sign-ins.ts';
import { callerIn, visiting } from './visiting.ts';
import { visitorOf } from './visitor.ts';

const USAGE_MS = 15_000;
const USAGE_WAIT_MS = 500;

/** The console's side on a control socket: what this server has in memory, and the sessions that it holds. */
export function addConsoleBack(router: Router, core: Core): void {
  const liveRows = liveSessions(core);
  addSessionRoutes(router);
  addApprovalRoutes(router);
  router
    .post(
      '/api/console-links',
      handle(async ({ url, response }) => {
        const [principal, signIns] = [url.searchParams.get('principal') ?? '', signInsOf(core)];
        if (!PRINCIPAL.test(frontEndOf(principal) ?? principal) && !principal.startsWith(SIGNED_IN))
          throw new PymcpError('invalid_argument', "That is not a principal's name.");
        sendJson(response, 200, {
          link: core.settings.multiTenant ? signIns.linkFor(visitorOf(core.profile(principal))) : undefined,
        });
      }),
    )
    .get(
      '/console/live',
      visiting(async (_, { principal, operator }) => ({ items: await liveRows(operator ? undefined : principal) })),
    )
    .get(
      '/console/timeline/:session',
      visiting(async ({ url }, { principal }, { session = '' }) => {
        const [since, before, limit] = ['since', 'before', 'limit'].map(
          (key) => Number(url.searchParams.get(key)) || undefined,
        );
        const created = (await core.directory()).createdAt(principal, session);
        const window = { created, since, before, limit: Math.min(200, limit ?? 50) };
        return { items: core.timelines.list(principal, session, window) };
      }),
    )
    .get(
      '/console/calls/:id/pictures/:number',
      visiting(async ({ response }, { principal }, { id = '', number }) => {
        const picture = core.timelines.find(principal, id)?.ended?.pictures[Number(number)];
        if (!picture) throw noSuchRoute();
        response
          .writeHead(200, { ...DOWNLOAD_HEADERS, 'content-type': picture.mimeType })
          .end(Buffer.from(picture.data, 'base64'));
      }),
    )
    .post(
      '/console/calls/:id/cancel',
      visiting(async (context, visitor, { id = '' }) => {
        const { result } = await core.run({
          caller: callerIn(context, visitor),
          name: 'console cancel',
          args: {},
          async operation(call) {
            const job = core.timelines.find(visitor.principal, id)?.call?.job;
            if (!job)
              throw new PymcpError('unknown_job', 'That call has ended, or cannot be cancelled.', 'No step is needed.');
            call.details.session = job.session;
            job.notices.push('The user cancelled it in the console.');
            job.cancel();
            return ok({});
          },
        });
        sendResult(context.response, result);
      }),
    );
}

/** Measuring walks a workspace, so each is measured seldom, and a slow one is left out of this answer. */
function liveSessions(core: Core): (owner: string | undefined) => Promise<SessionRow[]> {
  const measured = new WeakMap<object, { at: number; usage?: SessionRow['usage'] }>();
  return async (owner) => {
    const rows = (await core.directory())
      .running(owner)
      .map(async ({ summary, sandbox, limits: { memory_mb, disk_mb } }) => {
        const known = measured.get(sandbox) ?? { at: 0 };
        measured.set(sandbox, known);
        if (known.at < Date.now() - USAGE_MS) {
          known.at = Infinity;
          const asked = sandbox.request('usage', {}).then(({ memory_bytes, disk_bytes }) => {
            Object.assign(known, { at: Date.now(), usage: { memory_mb: memory_bytes / MB, disk_mb: disk_bytes / MB } });
          }, ignore);
          await within(USAGE_WAIT_MS, asked);
        }
        return { ...(await summary), usage: known.usage, limits: { memory_mb, disk_mb } };
      });
    return Promise.all(rows);
  };
}
