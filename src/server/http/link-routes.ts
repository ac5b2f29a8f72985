import { readFile } from 'node:fs/promises';
import { PymcpError } from '../../base/errors.ts';
import { addFile } from '../../core/files/add-file.ts';
import type { Link, UploadTarget } from '../../core/links.ts';
import { shownPath } from '../../fs-guard/path.ts';
import { unescapePart } from '../../telemetry/secrets.ts';
import { bodyOf, lengthOf } from './bodies.ts';
import { callerOf, type RequestContext } from './context.ts';
import { DOWNLOAD_HEADERS, send } from './file-routes.ts';
import { LINK_PATH } from './middleware.ts';
import { sendPage } from './pages.ts';
import { sendResult } from './responses.ts';
import { noSuchRoute } from './router.ts';

/** A link that is in use stays good this long after each file, so that a large folder can finish; and this long in all. */
const [GRACE_MS, LONGEST_MS] = [60_000, 6 * 3600_000];
const firstExpiries = new WeakMap<Link, number>();

export async function serveLink(context: RequestContext): Promise<void> {
  const { link, request, response } = context;
  if (link && 'folder' in link && request.method === 'PUT') return receive(context, link);
  if (!link || request.method !== 'GET') throw noSuchRoute();
  if ('folder' in link) {
    const { session, folder, expires } = link;
    const maxMb = context.profile.limits.disk_mb;
    return sendPage(response, 'upload', { session, folder: shownPath(folder), leftMs: expires - Date.now(), maxMb });
  }
  if ('path' in link) return send(context, { session: link.session, path: link.path, digest: link.digest });
  const text = await readFile(link.question).catch(() => {
    throw new PymcpError(
      'not_found',
      'This question was replaced by newer ones.',
      'Answer no, and have the call made again.',
    );
  });
  response.writeHead(200, { ...DOWNLOAD_HEADERS, 'content-type': 'text/plain; charset=utf-8' }).end(text);
}

async function receive(context: RequestContext, link: Link & UploadTarget): Promise<void> {
  const { core, request, response } = context;
  // As it was sent: a parser would resolve `..`, and take a backslash for a slash.
  const name = unescapePart(LINK_PATH.exec(request.url?.split('?')[0] ?? '')?.[2] ?? '').replace(/^\//, '');
  const { session, folder, label } = link;
  const args = { session, folder, label, name, size: lengthOf(context), body: () => bodyOf(context) };
  const { result } = await core.run({ caller: callerOf(context), name: 'upload', operation: addFile, args });
  const first = firstExpiries.get(link) ?? link.expires;
  firstExpiries.set(link, first);
  const grace = Math.min(GRACE_MS, core.settings.http.link_secs * 1000);
  if (result.status === 'ok') link.expires = Math.min(first + LONGEST_MS, Math.max(link.expires, Date.now() + grace));
  sendResult(response, result);
}
