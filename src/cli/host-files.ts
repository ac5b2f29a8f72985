import { isUtf8 } from 'node:buffer';
import { createReadStream, lstatSync, readdirSync, readlinkSync, type Stats, statSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, PymcpError } from '../base/errors.ts';
import type { ArchiveEntry } from '../fs-guard/repack.ts';

export interface Walk {
  /** Names to leave out, at any depth. */
  skip?: RegExp;
  /** Copy what a link to a file leads to, and not the link. */
  follow?: boolean;
}

/** A file or folder of this machine as archive entries, the first of which is `name`. Content is read only as it is used. */
export function* entriesOf(path: string, name: string, walk: Walk = {}, found = statOf(path)): Generator<ArchiveEntry> {
  const header = { name, mode: found.mode & 0o777, mtime: found.mtime };
  if (found.isFile()) {
    yield { header: { ...header, type: 'file', size: found.size }, content: contentOf(path, found.size) };
  } else if (found.isSymbolicLink()) {
    const target = walk.follow ? statSync(path, { throwIfNoEntry: false }) : undefined;
    if (target?.isFile()) yield* entriesOf(path, name, walk, target);
    else yield { header: { ...header, type: 'symlink', linkname: readlinkSync(path) } };
  } else if (found.isDirectory()) {
    yield { header: { ...header, type: 'directory' } };
    for (const bytes of readdirSync(path, 'buffer').sort((a, b) => a.compare(b))) {
      const child = bytes.toString();
      if (!isUtf8(bytes))
        throw new PymcpError(
          'invalid_path',
          `The name of ${join(path, child)} is not UTF-8.`,
          'Rename it. Nothing was copied.',
        );
      if (!walk.skip?.test(child))
        yield* entriesOf(
          join(path, child),
          name === '.' ? child : `${name}/${child}`,
          walk,
          lstatSync(join(path, child)),
        );
    }
  }
}

export function statOf(path: string): Stats {
  try {
    return statSync(path);
  } catch (error) {
    throw new PymcpError(
      'not_found',
      `${path} cannot be read: ${messageOf(error).replace(/^\w+: |, \w+ '.*$/g, '')}.`,
      'Check the path.',
    );
  }
}

async function* contentOf(path: string, size: number): AsyncGenerator<Buffer> {
  if (size > 0) yield* createReadStream(path, { end: size - 1, highWaterMark: 1 << 20 });
}
