import { createWriteStream, existsSync, mkdirSync, readFileSync, renameSync, rmSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { attempt, messageOf, PymcpError } from '../base/errors.ts';
import { namesIn, randomName } from '../base/files.ts';
import { formatBytes, listed, MB } from '../base/text.ts';
import { failureOf } from '../core/outcome.ts';
import { environmentsOf, ON_REQUEST } from '../policy/environments.ts';
import { LOCAL } from '../policy/profile.ts';
import { auditFolder, RESTORED } from '../telemetry/audit-files.ts';
import { type Contents, forEachStream, type StoredSession, verifyArchive } from './archive.ts';
import type { BackupContext } from './context.ts';
import { restoreSession } from './operations.ts';

export interface RestoreOptions {
  session?: string;
  principal?: string;
  overwrite?: boolean;
}

/** Says whether every session that was asked for came back. */
export async function restoreBackup(
  context: BackupContext,
  source: string | Readable,
  options: RestoreOptions,
): Promise<boolean> {
  const { core, progress, say } = context;
  const { settings } = core;
  const scratch = join(settings.stateDir, 'cache', `restore-${randomName(4)}`);
  process.once('exit', () => rmSync(scratch, { recursive: true, force: true }));
  const file = typeof source === 'string' ? source : await spooled(source, scratch);
  const found = statSync(file, { throwIfNoEntry: false });
  if (!found?.isFile())
    throw new PymcpError('not_found', `${file} is not a file.`, 'Name the archive, or - for stdin.');
  const onProgress = (bytes: number): void => progress(bytes, found.size);
  say(`checking ${formatBytes(found.size)}`);
  const contents = await verifyArchive(file, onProgress);
  const wanted = chosen(contents, options);
  const trail = options.session === undefined && options.principal === undefined ? contents.trail : [];
  await (await core.starter()).backend.describe(settings.image);
  const present = new Set((await (await core.directory()).list()).map(({ owner, name }) => `${owner}/${name}`));
  let restored = 0;
  const use = async (stream: string, parts: AsyncIterable<Buffer>): Promise<void> => {
    const [index, lines] = [
      wanted.findIndex((each) => each.stream === stream),
      trail.find((each) => each.stream === stream),
    ];
    const session = wanted[index];
    if (lines) await pipeline(parts, createAt(join(scratch, 'audit', placeOf(lines.file, contents))));
    if (!session) return;
    const exists = present.has(`${session.owner}/${session.name}`);
    const said =
      exists && !options.overwrite
        ? 'it exists, and is left as it is. --overwrite replaces it'
        : await restore(context, session, parts, exists).then(
            (remark) => (restored++, remark),
            (error: unknown) => `NOT restored: ${messageOf(error)}`,
          );
    say(`[${index + 1}/${wanted.length}] ${session.name} of ${session.owner}: ${said}`);
  };
  await forEachStream(file, onProgress, use);
  for (const name of new Set(trail.map(({ file }) => dirname(placeOf(file, contents)))))
    placeAuditLog(join(scratch, 'audit', name), auditFolder(settings.stateDir));
  say(`restored ${restored} of ${wanted.length} session(s)${trail.length > 0 ? ', and the audit log' : ''}`);
  return restored === wanted.length;
}

/** It has to be read twice, as nothing may change before all of it is known to be whole. */
async function spooled(source: Readable, scratch: string): Promise<string> {
  await pipeline(source, createAt(join(scratch, 'archive')));
  return join(scratch, 'archive');
}

function createAt(path: string): NodeJS.WritableStream {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  return createWriteStream(path, { mode: 0o600 });
}

function chosen({ sessions }: Contents, { session, principal }: RestoreOptions): StoredSession[] {
  const wanted = sessions.filter(({ owner, name }) => (session ?? name) === name && (principal ?? owner) === owner);
  if (wanted.length > 0 || (session === undefined && principal === undefined)) return wanted;
  const all = listed(sessions.map(({ owner, name }) => `${name} of ${owner}`));
  throw new PymcpError(
    'unknown_session',
    `The backup has no such session. It has: ${all || 'none'}.`,
    'Name one of those.',
  );
}

/** Returns what there is to say of it. */
async function restore(
  { core, serverOf }: BackupContext,
  { owner, name, environment, bytes }: StoredSession,
  parts: AsyncIterable<Buffer>,
  exists: boolean,
): Promise<string> {
  const stopEarlier = async (): Promise<void> => {
    const path = `api/sessions/${name}/stop?principal=${encodeURIComponent(owner)}`;
    await (await (await serverOf(owner, name)).open('POST', path)).toArray();
  };
  const caller = {
    profile: { ...core.profile(LOCAL), operator: true },
    via: 'cli' as const,
    direct: true,
    defaultSession: { name },
    signal: new AbortController().signal,
  };
  const { limits } = core.profile(owner);
  const claim = {
    owner,
    name,
    environment,
    created: Date.now(),
    retention_days: core.settings.sessions.retention_days,
  };
  const args = {
    owner,
    claim,
    // Its owner's groups, which are not known here, may have given it more room.
    limits: { ...limits, disk_mb: Math.max(limits.disk_mb, Math.ceil(bytes / MB)) },
    source: Readable.from(parts, { objectMode: false }),
    stopEarlier: exists ? stopEarlier : undefined,
  };
  const { result } = await core.run({ caller, name: 'restore', operation: restoreSession, args });
  if (result.status !== 'ok') throw new Error(failureOf(result).message);
  const isKnown = ON_REQUEST.has(environment) || environmentsOf(core.settings).has(environment);
  return `${formatBytes(bytes)}${isKnown ? '' : `. Add its environment, ${environment}, to the policy before it is used`}`;
}

/** A restored audit log stands beside the installation's own, as each is a chain by itself. */
function placeOf(file: string, { made }: Contents): string {
  return file.startsWith(RESTORED) ? file : `${RESTORED}${made.replace(/\D/g, '')}/${file}`;
}

function placeAuditLog(folder: string, audit: string): void {
  // A backup that is restored where it was made would otherwise show each of its lines twice.
  const isOwn = (name: string): boolean =>
    attempt(() => readFileSync(join(audit, name)).indexOf(readFileSync(join(folder, name))), 'ENOENT') === 0;
  if (namesIn(folder).every(isOwn)) return;
  mkdirSync(audit, { recursive: true, mode: 0o700 });
  if (!existsSync(join(audit, basename(folder)))) renameSync(folder, join(audit, basename(folder)));
}
