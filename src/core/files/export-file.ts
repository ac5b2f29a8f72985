import { lstatSync } from 'node:fs';
import { join, posix } from 'node:path';
import { addAbortSignal } from 'node:stream';
import { messageOf, PymcpError } from '../../base/errors.ts';
import { formatBytes, listed, MB, sha256 } from '../../base/text.ts';
import { entryComponents } from '../../fs-guard/archive-names.ts';
import { type GuardedPath, shownPath, WORKSPACE } from '../../fs-guard/path.ts';
import type { ReplyTo } from '../../sandbox/messages.ts';
import type { Events } from '../../telemetry/events.ts';
import type { Call } from '../call.ts';
import { Abandoned, ok, type Outcome } from '../outcome.ts';
import { describeFiles, destruction } from '../previews.ts';
import type { Uses } from '../services.ts';

export interface ExportFields {
  location?: string;
  size: number;
  expires?: string;
  preview?: string;
}

export async function exportFile(
  call: Call,
  args: { path: string },
  { settings, links, events }: Uses<'settings' | 'links' | 'events'>,
): Promise<Outcome<ExportFields>> {
  const source = call.path(args.path);
  const [{ origin, profile }, { signal }] = [call.caller, call];
  await call.gate.passInTurn(`Would hand ${shownPath(source)} to the user.`);
  const session = (await call.session()).name ?? '';
  const scan = async (): Promise<ReplyTo<'scan'>> =>
    (await call.sandbox()).request('scan', { path: source, follow: true });
  const found = await scan();
  const name = source === WORKSPACE ? session : entryComponents(posix.basename(source)).join('') || 'root';
  if (origin !== undefined) {
    if (call.dryRun) return ok({ size: found.bytes, preview: `Would make a link to ${describeFiles(found)}.` });
    const { digestOfArchive } = await import('../../sandbox/archive-digest.ts');
    const digest = await digestOfArchive(await call.sandbox(), source, signal).catch((error: unknown) => {
      throw signal.aborted ? new Abandoned() : error;
    });
    const expires = Date.now() + settings.http.link_secs * 1000;
    const secret = links.add({ principal: profile.principal, session, path: source, digest, expires });
    const location = `${origin}/links/${secret}/${encodeURIComponent(name)}${found.type === 'directory' ? '.tar' : ''}`;
    return ok({ location, size: found.bytes, expires: new Date(expires).toISOString() });
  }
  if (!settings.outbox)
    throw new PymcpError('no_outbox', `This server has no outbox. The user can run \`pymcp cp ${session}:PATH .\`.`);
  const location = join(settings.outbox, name);
  const { preview } = await call.gate.pass(async (again) => {
    const now = again ? await scan() : found;
    const present = lstatSync(location, { throwIfNoEntry: false });
    const over = present
      ? `, over the ${present.isFile() ? formatBytes(present.size) : 'files of the same names'} there now, for good`
      : '';
    const shown = { subjects: [source], digest: sha256(`${now.digest} ${present?.size} ${present?.mtimeMs}`) };
    const preview = `Would copy ${describeFiles(now)} to ${location}${over}.`;
    return { act: destruction(call, present !== undefined), preview, shown };
  });
  if (call.dryRun) return ok({ location, size: found.bytes, preview });
  return ok({ location, size: await copyOut(call, source, location, events) });
}

async function copyOut(call: Call, source: GuardedPath, location: string, events: Events): Promise<number> {
  const [{ download }, { extractArchive }] = await Promise.all([
    import('../../sandbox/transfer.ts'),
    import('../../fs-guard/extract.ts'),
  ]);
  const [{ profile }, { signal }] = [call.caller, call];
  // A sparse file takes no room in the session, and all of its size here.
  const options = { destination: () => location, maxBytes: profile.limits.disk_mb * MB };
  const { result, skipped } = await download(await call.sandbox(), source, (archive) =>
    extractArchive(addAbortSignal(signal, archive), options),
  ).catch((error: unknown) => {
    if (signal.aborted) throw new Abandoned();
    throw error instanceof PymcpError
      ? error
      : new PymcpError(
          'io_error',
          `The outbox cannot be written: ${messageOf(error)}`,
          'Ask the user to check that folder.',
        );
  });
  const left = [...skipped, ...result.skipped];
  if (left.length > 0)
    call.notices.push(`These special files, or links that lead outside, were left out: ${listed(left)}.`);
  events.emit('transfer', call.record, { direction: 'out', bytes: result.bytes, outcome: 'ok' });
  return result.bytes;
}
