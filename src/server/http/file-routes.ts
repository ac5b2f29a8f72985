import { readFile } from 'node:fs/promises';
import { posix } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { asPymcpError, hasCode, PymcpError } from '../../base/errors.ts';
import { MB } from '../../base/text.ts';
import { entryComponents } from '../../fs-guard/archive-names.ts';
import { type GuardedPath, shownPath } from '../../fs-guard/path.ts';
import { checkedEntries, type Entry } from '../../fs-guard/repack.ts';
import type { Call } from '../../core/call.ts';
import type { Link } from '../../core/links.ts';
import { digestOfArchive, verified } from '../../sandbox/archive-digest.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import { download, upload } from '../../sandbox/transfer.ts';
import { bodyOf, callFor, sendJson, type Visit } from './context.ts';

// What comes out of a sandbox must never be shown as a page of this server.
const DOWNLOAD_HEADERS = {
  'x-content-type-options': 'nosniff',
  'content-security-policy': 'sandbox',
  'cache-control': 'no-store',
};

/** A file as it is, and a folder as a tar stream. */
export function getFile(visit: Visit, session: string, path: string): Promise<void> {
  return send(visit, session, path, false);
}

export async function getLink(visit: Visit, link: Link): Promise<void> {
  if ('path' in link) return send(visit, link.session, link.path, false, link.digest);
  const text = await readFile(link.question).catch(() => {
    throw new PymcpError(
      'not_found',
      'Later questions have taken its place.',
      'Answer no, and have the call made again.',
    );
  });
  visit.response.writeHead(200, { ...DOWNLOAD_HEADERS, 'content-type': 'text/plain; charset=utf-8' }).end(text);
}

export function getArchive(visit: Visit, session: string): Promise<void> {
  return send(visit, session, visit.url.searchParams.get('path') || '.', true);
}

export function putFile(visit: Visit, session: string, path: string): Promise<void> {
  const size = Number(visit.request.headers['content-length']);
  if (!Number.isSafeInteger(size)) throw new PymcpError('invalid_argument', 'An upload needs a Content-Length.');
  return receive(visit, session, path, (body) => [
    { header: { name: '.', type: 'file', size, mode: 0o644, mtime: new Date() }, content: body },
  ]);
}

/** With `name`, a `path` that is a folder gets the copy under that name, as with `cp`. */
export function putArchive(visit: Visit, session: string): Promise<void> {
  return receive(visit, session, visit.url.searchParams.get('path') || '.', checkedEntries);
}

/** With `digest`, only what was exported is sent. */
function send(visit: Visit, session: string, path: string, asArchive: boolean, digest?: string): Promise<void> {
  const { response } = visit;
  return transfer(visit, session, 'out', async (call) => {
    const source = call.path(path);
    const sandbox = await (await call.session({ mustExist: true })).sandbox();
    const found = await sandbox.call('survey', { path: source, follow: true });
    if (found.type === 'other') throw new PymcpError('not_a_file', `${shownPath(source)} is a pipe, socket or device.`);
    const changed = new PymcpError(
      'file_changed',
      `${shownPath(source)} has changed since it was exported.`,
      'Export it again.',
    );
    if (digest && digest !== (await digestOfArchive(sandbox, source, call.caller.signal))) throw changed;
    const plain = !asArchive && found.type === 'file';
    const name = encodeURIComponent(posix.basename(source) + (plain ? '' : '.tar')).replace(
      /['()*]/g,
      (char) => `%${char.charCodeAt(0).toString(16)}`,
    );
    const headers = {
      ...DOWNLOAD_HEADERS,
      'content-disposition': `attachment; filename*=UTF-8''${name}`,
      'pymcp-size': found.bytes,
    };
    // A reader may pause, but does not keep a session running by that.
    const { http, sessions } = visit.runtime.settings;
    response.setTimeout(Math.max(http.slow_secs, sessions.idle_secs) * 1000, () => response.destroy());
    await download(sandbox, source, async (packed) => {
      const archive = digest ? verified(packed, digest, changed) : packed;
      if (!plain)
        return pipeline(archive, response.writeHead(200, { ...headers, 'content-type': 'application/x-tar' }));
      for await (const { header, content = [] } of checkedEntries(archive)) {
        await pipeline(
          content,
          response.writeHead(200, {
            ...headers,
            'content-type': 'application/octet-stream',
            'content-length': header.size,
          }),
        );
      }
    });
    return found.bytes;
  });
}

function receive(
  visit: Visit,
  session: string,
  path: string,
  entriesOf: (body: Readable) => AsyncIterable<Entry> | Entry[],
): Promise<void> {
  return transfer(visit, session, 'in', async (call) => {
    const asked = call.path(path);
    const { disk_mb } = visit.profile.limits;
    if (Number(visit.request.headers['content-length']) > disk_mb * MB)
      throw new PymcpError('disk_limit', `It is larger than the session's ${disk_mb} MB disk limit.`);
    const sandbox = await call.sandbox();
    const name = entryComponents(visit.url.searchParams.get('name') ?? '').join('/');
    const target =
      name && (path.endsWith('/') || (await isFolder(sandbox, asked))) ? call.path(`${asked}/${name}`) : asked;
    if (call.writesUnseen)
      throw new PymcpError(
        'session_busy',
        'Code is running, which could load these files before a person has seen them.',
        'Wait for the job, or end its threads and processes with reset_session.',
      );
    // It may replace files.
    call.runtime.audit.require(call.entry('transfer', 'begun', { direction: 'in' }));
    const { files, bytes, notices } = await upload(
      sandbox,
      target,
      entriesOf(bodyOf(visit)),
      `upload: ${shownPath(target).slice(0, 200)}`,
      call.caller.signal,
    );
    sendJson(visit.response, 200, {
      status: 'ok',
      session: call.opened?.name,
      path: shownPath(target),
      files,
      size: bytes,
      notices: call.runtime.passedSecrets.maskAll(notices),
    });
    return bytes;
  });
}

async function isFolder(sandbox: Sandbox, path: GuardedPath): Promise<boolean> {
  return sandbox.call('read', { path, offset: 0, length: 0 }).then(
    () => false,
    (error: unknown) => hasCode(error, 'is_a_directory'),
  );
}

async function transfer(
  visit: Visit,
  session: string,
  direction: 'in' | 'out',
  move: (call: Call) => Promise<number>,
): Promise<void> {
  const call = callFor(visit, direction === 'in' ? 'upload' : 'download', { session });
  await audited(call, direction, () => move(call)).finally(() => call.end());
}

/** `move` gives the bytes that it moved. */
export async function audited(call: Call, direction: 'in' | 'out', move: () => Promise<number>): Promise<void> {
  try {
    call.runtime.audit.note(call.entry('transfer', 'ok', { direction, bytes: await move() }));
  } catch (error) {
    call.runtime.audit.note(call.entry('transfer', 'failed', { direction, error: asPymcpError(error).code }));
    throw error;
  }
}
