import { readlinkSync, type Stats } from 'node:fs';
import type { HostTree } from './host-tree.ts';

/** Something to import, by its path in the share. */
export interface HostEntry {
  path: string;
  kind: 'f' | 'd' | 'l';
  mode: number;
  size: number;
  modifiedMs: number;
  target?: string;
  /** The file's content, or where that is, if it is not at `path`. */
  bytes?: Buffer;
  from?: [tree: HostTree, path: string];
}

export interface Skipped {
  path: string;
  reason: string;
}

export const CREDENTIAL = 'looks like a credential';

export function entryAt(tree: HostTree, path: string, found: Stats): HostEntry {
  const [mode, modifiedMs] = [(found.mode & 0o755) | 0o400, Math.max(0, Math.floor(found.mtimeMs))];
  if (found.isSymbolicLink())
    return { path, mode, modifiedMs, size: 0, kind: 'l', target: readlinkSync(tree.at(path)) };
  return found.isFile()
    ? { path, mode, modifiedMs, size: found.size, kind: 'f' }
    : { path, mode: mode | 0o700, modifiedMs, size: 0, kind: 'd' };
}

export function contentOfEntry(tree: HostTree, { path, bytes, from = [tree, path] }: HostEntry): Iterable<Buffer> {
  return bytes ? [bytes] : from[0].read(from[1]);
}
