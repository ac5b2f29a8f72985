import { lstatSync } from 'node:fs';
import { join, posix } from 'node:path';
import { addAbortSignal } from 'node:stream';
import { z } from 'zod';
import { messageOf, PymcpError } from '../base/errors.ts';
import { formatBytes, MB } from '../base/text.ts';
import { entryComponents } from '../fs-guard/archive-names.ts';
import { type GuardedPath, WORKSPACE } from '../fs-guard/path.ts';
import { Abandoned, type Call } from '../core/call.ts';
import { defineTool } from './define.ts';
import { bytes, gated, inSession, path, time } from './fields.ts';
import { describeSurvey, listed } from '../core/previews.ts';

export const exportFile = defineTool({
  name: 'export_file',
  title: 'Hand a file to the user',
  description:
    'Hands a finished file or folder to the user without spending tokens: into their outbox, or as a short-lived link. Tell them `location`. ' +
    'Replacing an earlier export needs `confirm`, and undo does not reverse it. If there is no outbox, the error says what to ask for.',
  effect: 'destroys',
  idempotent: true,
  input: { path: path('A file or folder.'), ...inSession, ...gated },
  output: { location: z.string().describe('A path on the host, or a link.'), size: bytes, expires: time },
  async run(args, call) {
    const source = call.path(args.path);
    const { caller, runtime } = call;
    const { outbox } = runtime.settings;
    const session = await call.session();
    const found = await (await session.sandbox()).call('survey', { path: source, follow: true });
    const name =
      source === WORKSPACE ? (session.name ?? '') : entryComponents(posix.basename(source)).join('') || 'root';
    if (caller.origin !== undefined) {
      if (call.dryRun) return { size: found.bytes, preview: `Would make a link to ${describeSurvey(found)}.` };
      const { digestOfArchive } = await import('../sandbox/archive-digest.ts');
      const digest = await digestOfArchive(await call.sandbox(), source, caller.signal).catch((error: unknown) => {
        throw caller.signal.aborted ? new Abandoned() : error;
      });
      const expires = Date.now() + runtime.settings.http.link_secs * 1000;
      const secret = runtime.links.add({
        principal: caller.profile.principal,
        session: session.name ?? '',
        path: source,
        digest,
        expires,
      });
      const location = `${caller.origin}/links/${secret}/${encodeURIComponent(name)}${found.type === 'directory' ? '.tar' : ''}`;
      return { location, size: found.bytes, expires: new Date(expires).toISOString() };
    }
    if (!outbox)
      throw new PymcpError(
        'no_outbox',
        `This server has no outbox. The user can run \`pymcp cp ${session.name}:PATH .\`.`,
      );
    const location = join(outbox, name);
    const present = lstatSync(location, { throwIfNoEntry: false });
    const over = present
      ? `, over the ${present.isFile() ? formatBytes(present.size) : 'files of the same names'} there now, for good`
      : '';
    const preview = `Would copy ${describeSurvey(found)} to ${location}${over}.`;
    if (present ? call.gateDestruction(preview) : call.dryRun) return { location, size: found.bytes, preview };
    return { location, size: await copyOut(call, source, location) };
  },
});

async function copyOut(call: Call, source: GuardedPath, location: string): Promise<number> {
  const [{ download }, { extractArchive }] = await Promise.all([
    import('../sandbox/transfer.ts'),
    import('../fs-guard/extract.ts'),
  ]);
  const { signal, profile } = call.caller;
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
  if (left.length > 0) call.notices.push(`Left out, being special files or links that lead outside: ${listed(left)}.`);
  call.runtime.audit.note(call.entry('transfer', 'ok', { direction: 'out', bytes: result.bytes }));
  return result.bytes;
}
