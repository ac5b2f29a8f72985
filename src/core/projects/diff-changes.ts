import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { PymcpError } from '../../base/errors.ts';
import { listed, MB } from '../../base/text.ts';
import { ignore } from '../../base/waiting.ts';
import type { GuardedPath } from '../../fs-guard/path.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Hash } from '../../shares/git.ts';
import { gitPatch } from '../../shares/patch.ts';
import { joined, parentOf } from '../../shares/paths.ts';
import { isSame } from '../../shares/entry.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { HostSide } from './host-side.ts';
import { withRenames } from './renames.ts';
import { type SessionChange, SessionChanges } from './session-changes.ts';

/** What to know about a patch. */
export interface AboutPatch {
  notices: string[];
  /** Whether its paths start at the top of the host's repository. */
  isRooted: boolean;
  /** Whether it has pointers to content that Git LFS on the host lacks. */
  needsLfs?: boolean;
}

export interface DiffArguments {
  path: string;
  open: (about: AboutPatch) => Writable;
}

const MAX_FILE_BYTES = 16 * MB;

/** What the session has changed since an import or upload, as a patch. */
export async function diffChanges(
  call: Call,
  { path, open }: DiffArguments,
  { settings }: Uses<'settings'>,
): Promise<Outcome> {
  const guarded = call.path(path);
  const sandbox = await (await call.session({ mustExist: true })).sandbox();
  const all = await SessionChanges.under(call, guarded, settings.stateDir);
  using host = await HostSide.open(sandbox, all.found, all.origin, settings.stateDir);
  const { prefix, hash, converted } = await targetOf(sandbox, all, host);
  const aboutHost = all.origin ? await fitToHost(all, host) : [];
  const leaveOut = (unwanted: (change: SessionChange) => unknown, why: string): void =>
    all.leaveOut(new Set(all.changes.filter(unwanted)), `${why}: use \`pymcp apply\` or \`pymcp cp\``);
  leaveOut(({ base, now }) => Math.max(base?.size ?? 0, now?.size ?? 0) > MAX_FILE_BYTES, 'is over 16 MB');
  leaveOut(
    (change) => change.filter ?? converted.has(change.path),
    'is stored by git in another form, as with Git LFS',
  );
  const left = all.skipped.map((each) => `${each.path} (${each.reason})`);
  const notices = [...all.notices, ...aboutHost, ...(left.length > 0 ? [`Left out: ${listed(left)}.`] : [])];
  async function* patches(): AsyncGenerator<Buffer> {
    for (const edit of await withRenames(all, all.changes)) {
      const sides = await all.sides(edit, MAX_FILE_BYTES);
      if (!sides) throw new PymcpError('history_damaged', `The baseline of ${edit.name} is no longer kept.`);
      const [from, to] = [joined(prefix ?? '', edit.from ?? edit.name), joined(prefix ?? '', edit.name)];
      yield await gitPatch({ from, to }, ...sides, hash);
    }
  }
  await pipeline(patches(), open({ notices, isRooted: prefix !== undefined }));
  return ok({});
}

/** Drops what the host has already, as after `git am`. Returns what to say of that, and of what it has changed itself. */
async function fitToHost(all: SessionChanges, host: HostSide): Promise<string[]> {
  const [done, moved] = [new Set<SessionChange>(), [] as string[]];
  for (const change of all.changes.filter(({ base, now }) => (now ?? base)?.kind !== 'd')) {
    const version = await host.versionOf(change.path);
    if (isSame(version, change.now)) done.add(change);
    else if (!isSame(version, change.base)) moved.push(change.name);
  }
  all.changes = all.changes.filter((change) => !done.has(change));
  return [
    done.size > 0 && `The host has the changes to ${done.size} file(s) already, so those are left out.`,
    moved.length > 0 &&
      `The host has changed these since the import, so the patch may not fit until the session imports again: ${listed(moved)}.`,
  ].filter((notice) => typeof notice === 'string');
}

/** What a patch has to fit: where the import is in its repository, that one's hash, and the files that git converts. */
async function targetOf(
  sandbox: Sandbox,
  { found, root, changes }: SessionChanges,
  host: HostSide,
): Promise<{ prefix?: string; hash: Hash; converted: Set<string> }> {
  const isFile = root !== '' && found.rows.get(root)?.now?.kind !== 'd';
  const place = await host.place(isFile ? parentOf(root) : root, root);
  if (!place?.repository.layout) return { hash: await hashOfCopy(sandbox, root), converted: new Set() };
  const paths = changes.map(({ path }) => path);
  const converted = [
    ...(await host.attribute('working-tree-encoding', paths)),
    ...(await host.attribute('ident', paths)),
  ];
  return {
    prefix: isFile ? parentOf(place.path) : place.path,
    hash: place.repository.settings.hash,
    converted: new Set(converted.map(([path]) => path)),
  };
}

/** An upload may have brought its `.git`. */
async function hashOfCopy(sandbox: Sandbox, root: string): Promise<Hash> {
  const path = `/workspace/${joined(root, '.git/config')}` as GuardedPath;
  const config = await sandbox.request('read', { path, offset: 0, length: MB }).catch(ignore);
  return /^\s*objectformat\s*=\s*"?sha256/im.test(config?.body.toString() ?? '') ? 'sha256' : 'sha1';
}
