import { createWriteStream, openSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import { asPymcpError, hasCode, messageOf, PymcpError } from '../base/errors.ts';
import { randomName } from '../base/files.ts';
import { formatBytes } from '../base/text.ts';
import { auditFolder } from '../telemetry/audit-files.ts';
import { wholeLinesOf } from '../telemetry/audit-files.ts';
import { allAuditFiles } from '../telemetry/audit-search.ts';
import { ArchiveWriter, type Contents } from './archive.ts';
import type { BackupContext } from './context.ts';

const ATTEMPTS = 2;

/** Writes every session and the audit log to a file or a stream. Says whether nothing was left out. */
export async function createBackup(context: BackupContext, target: string | Writable): Promise<boolean> {
  // An earlier backup of that name stays until this one is whole.
  const partial = typeof target === 'string' ? `${target}.${randomName(4)}.partial` : '';
  const archive = new ArchiveWriter(
    typeof target === 'string' ? createWriteStream('', { fd: create(partial, target), flush: true }) : target,
  );
  if (partial) process.once('exit', () => rmSync(partial, { force: true }));
  const { sessions, failed } = await addSessions(context, archive);
  const [folder, trail]: [string, Contents['trail']] = [auditFolder(context.core.settings.stateDir), []];
  for (const each of allAuditFiles(folder)) {
    const file = each.replaceAll('\\', '/');
    await archive.add(`audit/${file}`, wholeLinesOf(join(folder, each)));
    trail.push({ stream: `audit/${file}`, file });
  }
  await archive.finish({ sessions, trail });
  if (typeof target === 'string') renameSync(partial, target);
  context.say(
    `backed up ${sessions.length} session(s) and the audit log${failed > 0 ? `, but NOT ${failed} other session(s)` : ''}`,
  );
  if (sessions.length === 0) context.say(`no session belongs to the state folder ${context.core.settings.stateDir}`);
  return failed === 0;
}

function create(partial: string, file: string): number {
  try {
    return openSync(partial, 'wx', 0o600);
  } catch (error) {
    throw new PymcpError(
      'io_error',
      `${file} cannot be written: ${messageOf(error).replace(/,.*/s, '')}.`,
      'Name another file, or - for stdout.',
    );
  }
}

/** One that cannot be read does not keep the others out. */
async function addSessions(
  { core, serverOf, progress, say }: BackupContext,
  archive: ArchiveWriter,
): Promise<{ sessions: Contents['sessions']; failed: number }> {
  await (await core.starter()).backend.describe(core.settings.image);
  const all = await (await core.directory()).list();
  const done = { sessions: [] as Contents['sessions'], failed: 0 };
  for (const [index, { owner, name, environment }] of all.entries()) {
    const which = `[${index + 1}/${all.length}] ${name} of ${owner}`;
    for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
      const stream = `sessions/${index}.${attempt}`;
      try {
        const client = await serverOf(owner, name);
        const volume = await client.open('GET', `api/sessions/${name}/volume?principal=${encodeURIComponent(owner)}`);
        const bytes = await archive.add(stream, volume, progress).finally(() => volume.destroy());
        done.sessions.push({ stream, owner, name, environment, bytes });
        say(`${which}: ${formatBytes(bytes)}`);
        break;
      } catch (error) {
        if (hasCode(error, 'ENOSPC', 'EPIPE')) throw error;
        if (attempt < ATTEMPTS) continue;
        done.failed += hasCode(error, 'unknown_session') ? 0 : 1;
        say(`${which} is left out: ${asPymcpError(error).message}`);
      }
    }
  }
  return done;
}
