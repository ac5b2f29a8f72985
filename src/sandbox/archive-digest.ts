import { createHash } from 'node:crypto';
import { addAbortSignal, Readable } from 'node:stream';
import type { GuardedPath } from '../fs-guard/path.ts';
import type { Sandbox } from './sandbox.ts';
import { download } from './transfer.ts';

/** More than a tar stream has after the last byte of its last file. */
const WITHHELD = 2048;

/** Of the very bytes that a download would bring. Code can set a file's times, and a map need not move them. */
export async function digestOfArchive(sandbox: Sandbox, path: GuardedPath, signal: AbortSignal): Promise<string> {
  const hash = createHash('sha256');
  await download(sandbox, path, async (archive) => {
    for await (const chunk of addAbortSignal(signal, archive)) hash.update(chunk as Buffer);
  });
  return hash.digest('hex');
}

/** The same stream, whose end comes only if the whole has the digest. Otherwise it fails, short, with `error`. */
export function verified(archive: Readable, digest: string, error: Error): Readable {
  async function* check(): AsyncGenerator<Buffer> {
    const hash = createHash('sha256');
    let held: Buffer = Buffer.alloc(0);
    for await (const chunk of archive as AsyncIterable<Buffer>) {
      hash.update(chunk);
      if (chunk.length >= WITHHELD && held.length > 0) yield held;
      const joined = chunk.length >= WITHHELD ? chunk : Buffer.concat([held, chunk]);
      if (joined.length > WITHHELD) yield joined.subarray(0, -WITHHELD);
      held = joined.subarray(-WITHHELD);
    }
    if (hash.digest('hex') !== digest) throw error;
    yield held;
  }
  return Readable.from(check(), { objectMode: false });
}
