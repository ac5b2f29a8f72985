import { posix } from 'node:path';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { PymcpError } from '../../base/errors.ts';
import { shownPath } from '../../fs-guard/path.ts';
import { checkedEntries } from '../../fs-guard/repack.ts';
import { digestOfArchive, verified } from '../../sandbox/archive-digest.ts';
import { download } from '../../sandbox/transfer.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { reported } from './transfer.ts';

export interface Download {
  name: string;
  /** Of the files. */
  size: number;
  /** Absent for an archive. */
  length?: number;
}

export interface DownloadArguments {
  path: string;
  /** A folder always comes as a tar stream. With this, a file does too. */
  asArchive?: boolean;
  /** Only what had this digest when it was exported is sent. */
  digest?: string;
  open: (download: Download) => Writable;
}

export async function downloadFiles(
  call: Call,
  { path, asArchive, digest, open }: DownloadArguments,
  { events }: Uses<'events'>,
): Promise<Outcome<{ size: number }>> {
  const { bytes } = await reported(call, events, 'out', async () => {
    const source = call.path(path);
    const sandbox = await (await call.session({ mustExist: true })).sandbox();
    const found = await sandbox.request('scan', { path: source, follow: true });
    if (found.type === 'other') throw new PymcpError('not_a_file', `${shownPath(source)} is a pipe, socket or device.`);
    const changed = new PymcpError(
      'file_changed',
      `${shownPath(source)} has changed since it was exported.`,
      'Export it again.',
    );
    if (digest && digest !== (await digestOfArchive(sandbox, source, call.caller.signal))) throw changed;
    const [name, size] = [posix.basename(source), found.bytes];
    await download(sandbox, source, async (packed) => {
      const archive = digest ? verified(packed, digest, changed) : packed;
      if (asArchive || found.type !== 'file') return pipeline(archive, open({ name: `${name}.tar`, size }));
      for await (const { header, content = [] } of checkedEntries(archive))
        await pipeline(content, open({ name, size, length: header.size ?? 0 }));
    });
    return found;
  });
  return ok({ size: bytes });
}
