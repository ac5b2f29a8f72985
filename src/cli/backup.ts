import { createWriteStream, openSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { asPymcpError, hasCode, messageOf, PymcpError } from '../base/errors.ts';
import { randomName } from '../base/files.ts';
import { formatBytes, printable } from '../base/text.ts';
import { ArchiveWriter, type Contents } from '../backup/archive.ts';
import type { Core } from '../core/core.ts';
import { loadSettings } from '../policy/settings.ts';
import { say } from '../setup/terminal.ts';
import { auditFolder } from '../telemetry/audit.ts';
import { wholeLinesOf } from '../telemetry/trail-files.ts';
import { filesOfTrails } from '../telemetry/trail-search.ts';
import { clientFor } from './client.ts';
import { withCore } from './local.ts';
import { ProgressBar } from './progress-bar.ts';

const ATTEMPTS = 2;

export async function main(file: string): Promise<number> {
  if (file === '-' && process.stdout.isTTY)
    throw new PymcpError(
      'invalid_argument',
      'An archive is not for a terminal.',
      'Send it to a file. With `docker compose exec`, add -T.',
    );
  const settings = await loadSettings(process.env);
  // An earlier backup of that name stays until this one is whole.
  const partial = file === '-' ? undefined : `${file}.${randomName(4)}.partial`;
  const archive = new ArchiveWriter(
    partial ? createWriteStream('', { fd: create(partial, file), flush: true }) : process.stdout,
  );
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
  if (partial) process.once('exit', () => rmSync(partial, { force: true }));
  const { sessions, failed } = await withCore(settings, (core) => addSessions(core, archive));
  const [folder, trail]: [string, Contents['trail']] = [auditFolder(settings.stateDir), []];
  for (const each of filesOfTrails(folder)) {
    const file = each.replaceAll('\\', '/');
    await archive.add(`audit/${file}`, wholeLinesOf(join(folder, each)));
    trail.push({ stream: `audit/${file}`, file });
  }
  await archive.finish({ sessions, trail });
  if (partial) renameSync(partial, file);
  say(
    `backed up ${sessions.length} session(s) and the audit trail${failed > 0 ? `, but NOT ${failed} other session(s)` : ''}`,
  );
  return failed > 0 ? 1 : 0;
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
  core: Core,
  archive: ArchiveWriter,
): Promise<{ sessions: Contents['sessions']; failed: number }> {
  const store = await core.sessions();
  await store.launcher.backend.describe(core.settings.image);
  const all = await store.list();
  const done = { sessions: [] as Contents['sessions'], failed: 0 };
  for (const [index, { owner, name, environment }] of all.entries()) {
    const which = `[${index + 1}/${all.length}] ${printable(`${name} of ${owner}`)}`;
    for (let attempt = 1; attempt <= ATTEMPTS; attempt++) {
      const [stream, bar] = [`sessions/${index}.${attempt}`, new ProgressBar()];
      try {
        const client = await clientFor(core, owner, name);
        const volume = await client.open('GET', `api/sessions/${name}/volume?principal=${encodeURIComponent(owner)}`);
        const bytes = await archive
          .add(stream, volume, (sent) => bar.show(sent))
          .finally(() => (volume.destroy(), bar.clear()));
        done.sessions.push({ stream, owner, name, environment, bytes });
        say(`${which}: ${formatBytes(bytes)}`);
        break;
      } catch (error) {
        if (hasCode(error, 'ENOSPC', 'EPIPE')) throw error;
        if (attempt < ATTEMPTS) continue;
        done.failed += hasCode(error, 'unknown_session') ? 0 : 1;
        say(`${which} is left out: ${printable(asPymcpError(error).message)}`);
      }
    }
  }
  return done;
}
