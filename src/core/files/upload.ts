import { PymcpError } from '../../base/errors.ts';
import { MB } from '../../base/text.ts';
import { entryComponents } from '../../fs-guard/archive-names.ts';
import { shownPath } from '../../fs-guard/path.ts';
import type { Entry } from '../../fs-guard/repack.ts';
import { upload } from '../../sandbox/transfer.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { isFolder } from './is-folder.ts';
import { reported } from './transfer.ts';
import { writesUnseen } from './unseen-writes.ts';

export interface UploadArguments {
  path: string;
  /** A `path` that is a folder gets the copy under this name, as with `cp`. */
  name?: string;
  /** Where the sender has said it. */
  size?: number;
  /** The entry `.` stands for the path. They are asked for only once nothing can refuse them. */
  entries: () => AsyncIterable<Entry> | Entry[];
}

export async function uploadFiles(
  call: Call,
  { path, name = '', size = 0, entries }: UploadArguments,
  { events }: Uses<'events'>,
): Promise<Outcome<{ path: string; files: number; size: number }>> {
  const { shown, files, bytes, notices } = await reported(call, events, 'in', async () => {
    const asked = call.path(path);
    const { disk_mb } = call.caller.profile.limits;
    if (size > disk_mb * MB)
      throw new PymcpError('disk_limit', `It is larger than the session's ${disk_mb} MB disk limit.`);
    const sandbox = await call.sandbox();
    const inner = entryComponents(name).join('/');
    const target =
      inner && (path.endsWith('/') || (await isFolder(sandbox, asked))) ? call.path(`${asked}/${inner}`) : asked;
    if (writesUnseen(call))
      throw new PymcpError(
        'session_busy',
        'Code is running, which could load these files before a person has seen them.',
        'Wait for the job, or end its threads and processes with reset_session.',
      );
    // It may replace files.
    call.gate.recordBegun('transfer', { direction: 'in' });
    const shown = shownPath(target);
    return {
      shown,
      ...(await upload(sandbox, target, entries(), `upload: ${shown.slice(0, 200)}`, call.caller.signal)),
    };
  });
  call.notices.push(...notices);
  return ok({ path: shown, files, size: bytes });
}
