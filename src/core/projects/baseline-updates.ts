import { asPymcpError, PymcpError } from '../../base/errors.ts';
import type { BaselineUpdate } from '../../sandbox/baseline.ts';
import { changedMeanwhile, type HostTree } from '../../shares/host-tree.ts';
import { contentOfEntry, type HostEntry } from '../../shares/host-entry.ts';
import type { Entry } from '../../shares/entry.ts';

/** What the host has, or lacks, for a path of the workspace. With `over`, it takes the place of that version there too. */
export function updateOf(
  tree: HostTree,
  path: string,
  entry: HostEntry | undefined,
  over?: { now?: Entry },
): BaselineUpdate {
  const [place, expect] = [over !== undefined, over?.now?.content ?? null];
  if (!entry) return { path, place, expect, kind: null };
  const { kind, mode, size, modifiedMs: modified, target } = entry;
  const content = kind === 'f' ? () => bytesOf(tree, entry) : undefined;
  return { path, place, expect, kind, mode, size, modified, target, content };
}

function* bytesOf(tree: HostTree, entry: HostEntry): Generator<Buffer> {
  const { path, size } = entry;
  let left = size;
  try {
    for (const chunk of contentOfEntry(tree, entry)) {
      if ((left -= chunk.length) < 0) break;
      yield chunk;
    }
  } catch (error) {
    throw error instanceof PymcpError
      ? error
      : new PymcpError('file_changed', `${path} could not be read: ${asPymcpError(error).message}`);
  }
  if (left !== 0) throw changedMeanwhile(path);
}
