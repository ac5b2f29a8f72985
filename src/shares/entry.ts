import { createHash } from 'node:crypto';
import { MB } from '../base/text.ts';

/** What is at a path. A file's `content` is the joined SHA-256 of each MB, as in the history; a link's is its target. */
export interface Entry {
  kind: 'f' | 'd' | 'l' | 'p';
  mode: number;
  size: number;
  content: string;
}

export const CHUNK = MB;

export function isExecutable({ kind, mode }: Entry): boolean {
  return kind === 'f' && (mode & 0o100) !== 0;
}

/** As for git, only one bit of the mode counts. */
export function isSame(one: Entry | undefined, other: Entry | undefined): boolean {
  if (!one || !other) return one === other;
  return one.kind === other.kind && one.content === other.content && isExecutable(one) === isExecutable(other);
}

export function digestsOf(bytes: Buffer): string {
  let digests = '';
  for (let at = 0; at < bytes.length; at += CHUNK)
    digests += createHash('sha256')
      .update(bytes.subarray(at, at + CHUNK))
      .digest('hex');
  return digests;
}
