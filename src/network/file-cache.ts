import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { type FileHandle, mkdir, open, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { namesIn, randomName } from '../base/files.ts';
import { formatBytes } from '../base/text.ts';
import { ignore } from '../base/waiting.ts';
import type { Digest } from './simple-api.ts';
import { UpstreamError } from './upstream.ts';

/** Files by key, up to a size. The least recently used go first. Only whole, verified files enter. */
export class FileCache {
  readonly #folder: string;
  readonly #maxBytes: number;
  #bytes: number | undefined;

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
    let size = 0;
    async function* checked(): AsyncGenerator<Buffer> {
      for await (const chunk of content) {
        size += chunk.length;
        if (size > check.maxBytes) throw new UpstreamError(`it is larger than ${formatBytes(check.maxBytes)}`, 413);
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
      await this.#makeRoom(size);
      return file;
    } catch (error) {
      await rm(temporary, { force: true });
      throw error;
    }
  }

  async #makeRoom(added: number): Promise<void> {
    if (this.#bytes !== undefined) this.#bytes += added;
    if (this.#bytes !== undefined && this.#bytes <= this.#maxBytes) return;
    const paths = namesIn(this.#folder).map((name) => join(this.#folder, name));
    const found = await Promise.all(
      paths.map((path) =>
        stat(path).then(
          ({ size, mtimeMs }) => [{ path, size, mtimeMs }],
          () => [],
        ),
      ),
    );
    // A partial file is still being written, unless a crash left it long ago.
    const files = found
      .flat()
      .filter(({ path, mtimeMs }) => !/partial-\w+$/.test(path) || mtimeMs < Date.now() - 3600_000);
    let bytes = files.reduce((sum, file) => sum + file.size, 0);
    for (const file of files.sort((a, b) => a.mtimeMs - b.mtimeMs)) {
      if (bytes <= this.#maxBytes) break;
      await rm(file.path, { force: true });
      bytes -= file.size;
    }
    this.#bytes = bytes;
  }
}
