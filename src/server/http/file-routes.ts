import type { Readable, Writable } from 'node:stream';
import { create as contentDisposition } from 'content-disposition';
import { type Download, type DownloadArguments, downloadFiles } from '../../core/files/download.ts';
import { previewUpload, type UploadArguments, uploadFiles } from '../../core/files/upload.ts';
import { failureOf } from '../../core/outcome.ts';
import type { Operation } from '../../core/pipeline.ts';
import { backUpSession } from '../../backup/operations.ts';
import { checkedEntries, type ArchiveEntry } from '../../fs-guard/repack.ts';
import { unescapePart } from '../../telemetry/secrets.ts';
import { bodyOf, lengthOf } from './bodies.ts';
import { callerOf, type RequestContext } from './context.ts';
import { sendFailure, sendResult } from './responses.ts';

// What comes out of a sandbox must never be shown as a page of this server.
export const DOWNLOAD_HEADERS = {
  'x-content-type-options': 'nosniff',
  'content-security-policy': 'sandbox',
  'cache-control': 'no-store',
};

/** A file as it is, and a folder as a tar stream. */
export function getFile(context: RequestContext, session: string): Promise<void> {
  return send(context, { session, path: filePathOf(context) });
}

export function getArchive(context: RequestContext, session: string): Promise<void> {
  return send(context, { session, path: context.url.searchParams.get('path') || '.', asArchive: true });
}

export function putFile(context: RequestContext, session: string): Promise<void> {
  const size = lengthOf(context);
  return receive(context, session, filePathOf(context), (body) => [
    { header: { name: '.', type: 'file', size, mode: 0o644, mtime: new Date() }, content: body },
  ]);
}

export function putArchive(context: RequestContext, session: string): Promise<void> {
  return receive(context, session, context.url.searchParams.get('path') || '.', checkedEntries);
}

/** What follows `/api/sessions/NAME/files/`. One that is not well escaped is taken as it stands. */
function filePathOf({ url }: RequestContext): string {
  return unescapePart(url.pathname.split('/').slice(5).join('/'));
}

export async function send(
  context: RequestContext,
  wanted: Omit<DownloadArguments, 'open'> & { session: string },
  caller = callerOf(context),
  type = 'application/octet-stream',
): Promise<void> {
  const { core, response } = context;
  const { http, sessions } = core.settings;
  const open = ({ name, size, length }: Download): Writable => {
    // A reader may pause, but does not keep a session running by that.
    response.setTimeout(Math.max(http.slow_secs, sessions.idle_secs) * 1000, () => response.destroy());
    return response.writeHead(200, {
      ...DOWNLOAD_HEADERS,
      'content-disposition': contentDisposition(name),
      'pymcp-size': size,
      ...(length === undefined
        ? { 'content-type': 'application/x-tar' }
        : { 'content-type': type, 'content-length': length }),
    });
  };
  const { result } = await core.run({
    caller,
    name: 'download',
    operation: downloadFiles,
    args: { ...wanted, open },
  });
  if (result.status !== 'ok') sendFailure(response, failureOf(result));
}

async function receive(
  context: RequestContext,
  session: string,
  path: string,
  entriesOf: (body: Readable) => AsyncIterable<ArchiveEntry> | ArchiveEntry[],
): Promise<void> {
  const { core, request, response, url } = context;
  const args = {
    session,
    path,
    name: url.searchParams.get('name') ?? undefined,
    size: Number(request.headers['content-length'] ?? 0),
    entries: () => entriesOf(bodyOf(context)),
  };
  const dry_run = url.searchParams.has('dry_run');
  const operation: Operation<UploadArguments, object> = dry_run ? previewUpload : uploadFiles;
  const { result } = await core.run({
    caller: callerOf(context),
    name: 'upload',
    operation,
    args: { ...args, dry_run },
  });
  sendResult(response, { ...result, notices: result.notices ?? [] });
}

/** For `pymcp backup`, and only on the control socket. */
export async function getVolume(context: RequestContext, session: string): Promise<void> {
  const { core, url, response } = context;
  const open = (): Writable => response.writeHead(200, { 'content-type': 'application/octet-stream' });
  const args = { session, owner: url.searchParams.get('principal') ?? '', open };
  const { result } = await core.run({ caller: callerOf(context), name: 'backup', operation: backUpSession, args });
  if (result.status !== 'ok') sendFailure(response, failureOf(result));
}
