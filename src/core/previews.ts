import { formatBytes, listed, NAMED, shorten } from '../base/text.ts';
import { type GuardedPath, shownPath } from '../fs-guard/path.ts';
import type { Act } from '../policy/gate.ts';
import type { Changes, ReplyTo } from '../sandbox/messages.ts';
import type { Call } from './call.ts';

/** Names the checkpoint that a call leaves. */
export function labelOf(call: Call, path: GuardedPath): string {
  return call.label(`${call.tool}: ${shorten(shownPath(path), 200)}`);
}

/** The act of a call that destroys files, packages or a session. */
export function destruction({ dryRun }: Call, destructive = true): Act {
  return { kind: 'files', destructive, dryRun };
}

export function tooLargeToKeep(paths: string[]): string {
  return paths.length > 0 ? ` Too large for undo to keep, so this is final for: ${listed(paths)}.` : '';
}

/** The files at a path, with their sizes. */
export function describeFiles({ entries, count, bytes }: ReplyTo<'scan'>): string {
  const names = entries.map(({ path, type, size }) =>
    type === 'file' ? `${path} (${formatBytes(size)})` : type === 'directory' ? `${path}/` : path,
  );
  if (count === 1) return listed(names);
  const rest = count > NAMED ? ' (list_directory with `recursive` names them all)' : '';
  return `${count} entries of ${formatBytes(bytes)} in all: ${listed(names, count)}${rest}`;
}

/** Whether `describeChanges` leaves names out. */
export function isCut({ counts }: Changes): boolean {
  return Object.values(counts).some((count) => count > NAMED);
}

export function describeChanges(changes: Changes, create = 'bring back'): string[] {
  const verbs = { created: create, modified: 'overwrite', deleted: 'delete' } as const;
  const kinds = (['created', 'modified', 'deleted'] as const).filter((kind) => changes.counts[kind] > 0);
  return kinds.map((kind) => `${verbs[kind]} ${listed(changes[kind], changes.counts[kind])}`);
}
