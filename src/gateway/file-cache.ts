import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { type FileHandle, mkdir, open, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import pLimit from 'p-limit';
import { namesIn, randomName } from '../base/files.ts';
import { formatBytes } from '../base/text.ts';
import { deferred, ignore } from '../base/waiting.ts';
import type { Digest } from './simple-api.ts';
import { UpstreamError } from './upstream.ts';

const ABANDONED_MS = 3600_000;

/**
 * Files by key, up to a size. The least recently used go first. Only whole, verified files enter, but downloads count from
 * their first byte. Once those alone fill it, only the oldest continues, so that a file larger than the cache still passes.
 */
export class FileCache {
  readonly #folder: string;
  readonly #maxBytes: number;
  /** Of the files that are not this server's downloads. */
  #bytes: number | undefined;
  /** The sizes of those, by path, oldest first. */
  readonly #downloads = new Map<string, number>();
  #downloadEnded = deferred();
  readonly #tidying = pLimit(1);

  constructor(folder: string, maxBytes: number) {
    this.#folder = folder;
    this.#maxBytes = maxBytes;
  }

  /** An open file stays readable if it is evicted meanwhile. */
  async open(key: string): Promise<FileHandle | undefined> {
    const file = await open(join(this.#folder, key)).catch(() => undefined);
    await file?.utimes(new Date(), new Date()).catch(ignore);
    return file;
  }

  async add(
    key: string,
    content: AsyncIterable<Buffer> | Buffer[],
    check: { digest?: Digest; maxBytes: number },
  ): Promise<FileHandle> {
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
    const temporary = join(this.#folder, `partial-${randomName()}`);
    const hash = createHash(check.digest?.algorithm ?? 'sha256');
    const reserve = (bytes: number): Promise<void> => this.#reserve(temporary, bytes);
    let size = 0;
    this.#downloads.set(temporary, 0);
    async function* checked(): AsyncGenerator<Buffer> {
      for await (const chunk of content) {
        size += chunk.length;
        if (size > check.maxBytes) throw new UpstreamError(`it is larger than ${formatBytes(check.maxBytes)}`, 413);
        await reserve(chunk.length);
        hash.update(chunk);
        yield chunk;
      }
      if (check.digest && hash.digest('hex') !== check.digest.hex) {
        throw new UpstreamError(`its ${check.digest.algorithm} hash is not the one that the index gives`, 400);
      }
    }
    try {
      await pipeline(checked(), createWriteStream(temporary, { mode: 0o600 }));
      const file = await open(temporary);
      await rename(temporary, join(this.#folder, key));
      this.#downloads.delete(temporary);
      if (this.#bytes !== undefined) this.#bytes += size;
      await this.#tidying(() => this.#makeRoom());
      return file;
    } catch (error) {
      await rm(temporary, { force: true });
      throw error;
    } finally {
      this.#downloads.delete(temporary);
      this.#downloadEnded.resolve();
      this.#downloadEnded = deferred();
    }
  }

  get #downloading(): number {
    return [...this.#downloads.values()].reduce((sum, size) => sum + size, 0);
  }

  async #reserve(path: string, bytes: number): Promise<void> {
    while (this.#downloading + bytes > this.#maxBytes && this.#downloads.keys().next().value !== path)
      await this.#downloadEnded.promise;
    this.#downloads.set(path, (this.#downloads.get(path) ?? 0) + bytes);
    await this.#tidying(() => this.#makeRoom());
  }

  async #makeRoom(): Promise<void> {
    if (this.#bytes !== undefined && this.#bytes <= Math.max(0, this.#maxBytes - this.#downloading)) return;
    const paths = namesIn(this.#folder).map((name) => join(this.#folder, name));
    const found = await Promise.all(
      paths.map((path) =>
        stat(path).then(
          ({ size, mtimeMs }) => [{ path, size, mtimeMs }],
          () => [],
        ),
      ),
    );
    const files = found.flat().filter(({ path }) => !this.#downloads.has(path));
    let bytes = files.reduce((sum, file) => sum + file.size, 0);
    // A twentieth more, or a full cache would be listed again for each chunk.
    const room = this.#maxBytes - this.#downloading;
    const goal = bytes > room ? room - this.#maxBytes / 20 : room;
    for (const file of files.sort((a, b) => a.mtimeMs - b.mtimeMs)) {
      if (bytes <= goal) break;
      // Another server is still writing it, unless a crash left it long ago.
      if (/partial-\w+$/.test(file.path) && file.mtimeMs > Date.now() - ABANDONED_MS) continue;
      await rm(file.path, { force: true });
      bytes -= file.size;
    }
    this.#bytes = bytes;
  }
}
