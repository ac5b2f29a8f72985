import { hasCode, PymcpError } from '../../base/errors.ts';
import { MB } from '../../base/text.ts';
import { entryComponents } from '../../fs-guard/archive-names.ts';
import { type GuardedPath, shownPath } from '../../fs-guard/path.ts';
import type { ArchiveEntry } from '../../fs-guard/repack.ts';
import { upload } from '../../sandbox/transfer.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { isFolder } from './is-folder.ts';
import { reported } from './transfer.ts';
import { refuseUnseenWrites } from './unseen-writes.ts';

export interface UploadArguments {
  path: string;
  /** A `path` that is a folder gets the copy under this name, as with `cp`. */
  name?: string;
  /** Where the sender has said it. */
  size?: number;
  /** The entry `.` stands for the path. They are asked for only once nothing can refuse them. */
  entries: () => AsyncIterable<ArchiveEntry> | ArchiveEntry[];
}

export async function uploadFiles(
  call: Call,
  { path, name = '', size = 0, entries }: UploadArguments,
  { events }: Uses<'events'>,
): Promise<Outcome<{ path: string; files: number; size: number }>> {
  const { shown, files, bytes, notices } = await reported(call, events, 'in', async () => {
    call.path(path);
    const { disk_mb } = call.caller.profile.limits;
    if (size > disk_mb * MB)
      throw new PymcpError('disk_limit', `It is larger than the session's ${disk_mb} MB disk limit.`);
    const sandbox = await call.sandbox();
    const target = await targetOf(call, path, name);
    refuseUnseenWrites(call);
    // It may replace files.
    call.gate.recordBegun('transfer', { direction: 'in' });
    const shown = shownPath(target);
    return {
      shown,
      ...(await upload(sandbox, target, entries(), call.label(`upload: ${shown.slice(0, 200)}`), call.caller.signal)),
    };
  });
  call.notices.push(...notices);
  await call.opened?.inbox.add({ uploads: [shown], uploaded: 1 });
  return ok({ path: shown, files, size: bytes });
}

/** Which files an upload would make, and which it would replace. Their content need not be sent. */
export async function previewUpload(
  call: Call,
  { path, name = '', entries }: UploadArguments,
): Promise<Outcome<{ created: string[]; modified: string[] }>> {
  const found = { created: [] as string[], modified: [] as string[] };
  const session = await call
    .session({ mustExist: true })
    .catch((error: unknown) => (hasCode(error, 'unknown_session') ? undefined : Promise.reject(error)));
  const target = session
    ? await targetOf(call, path, name)
    : call.path(/(^|\/)\.?$/.test(path) ? `${path}/${name}` : path);
  for await (const { header } of entries()) {
    if (header.type === 'directory') continue;
    const file = call.path(`${target}/${header.name}`);
    const read = (await session?.sandbox())?.request('read', { path: file, offset: 0, length: 0 });
    const exists = await read?.then(Boolean, (error: unknown) => !hasCode(error, 'not_found', 'not_a_directory'));
    found[exists ? 'modified' : 'created'].push(shownPath(file));
  }
  return ok(found);
}

async function targetOf(call: Call, path: string, name: string): Promise<GuardedPath> {
  const [asked, inner] = [call.path(path), entryComponents(name).join('/')];
  return inner && (path.endsWith('/') || (await isFolder(await call.sandbox(), asked)))
    ? call.path(`${asked}/${inner}`)
    : asked;
}
