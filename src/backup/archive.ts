import { createHash, type Hash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { Readable, type Writable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { finished, pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import tar from 'tar-stream';
import { z } from 'zod';
import { messageOf, PymcpError } from '../base/errors.ts';
import { parseStored } from '../base/stored.ts';
import { MB } from '../base/text.ts';
import { ignore } from '../base/waiting.ts';
import { NAME } from '../policy/schema.ts';

// A backup is a tar.gz of streams, each in parts, since tar wants a size first. docs/storage.md has the format.

const FORMAT = 2;
const PART_BYTES = 4 * MB;
const [FIRST, LAST] = ['backup.json', 'end.json'];

const sessionSchema = z.object({
  stream: z.string(),
  owner: z.string().regex(/^\S{1,100}$/),
  name: z.string().regex(NAME),
  environment: z.string().regex(NAME),
  bytes: z.number(),
});

const contentsSchema = z.object({
  sessions: z.array(sessionSchema),
  /** Each `file` is relative to the audit folder. */
  trail: z.array(z.object({ stream: z.string(), file: z.string().regex(/^(restored-[\w-]+\/)?\d{8}\.jsonl$/) })),
});

export type Contents = z.output<typeof contentsSchema> & { made: string };
export type StoredSession = z.output<typeof sessionSchema>;

export class ArchiveWriter {
  readonly #pack = tar.pack();
  readonly #hash = createHash('sha256');
  readonly #written: Promise<void>;
  readonly made = new Date().toISOString();
  #begun = false;

  constructor(output: Writable) {
    this.#written = pipeline(this.#pack, createGzip({ level: 1, chunkSize: 1 << 18 }), output);
    this.#written.catch(ignore);
  }

  /** A stream counts only if `finish` lists it, so one that breaks off harms nothing. Returns its size. */
  async add(
    stream: string,
    source: AsyncIterable<Buffer>,
    onProgress: (bytes: number) => void = ignore,
  ): Promise<number> {
    let [held, size, total, count]: [Buffer[], number, number, number] = [[], 0, 0, 0];
    const flush = async (): Promise<void> => {
      await this.#entry(`${stream}/${String(count++).padStart(6, '0')}`, Buffer.concat(held));
      [held, size] = [[], 0];
    };
    for await (const chunk of source) {
      held.push(chunk);
      onProgress((total += chunk.length));
      if ((size += chunk.length) >= PART_BYTES) await flush();
    }
    await flush();
    return total;
  }

  async finish(contents: Omit<Contents, 'made'>): Promise<void> {
    await this.#entry('contents.json', Buffer.from(JSON.stringify(contents)));
    await this.#entry(LAST, Buffer.from(JSON.stringify({ sha256: this.#hash.copy().digest('hex') })));
    this.#pack.finalize();
    await this.#written;
  }

  async #entry(name: string, content: Buffer): Promise<void> {
    if (!this.#begun) {
      this.#begun = true;
      await this.#entry(FIRST, Buffer.from(JSON.stringify({ format: FORMAT, made: this.made })));
    }
    cover(this.#hash, name, content);
    await Promise.race([
      this.#written,
      new Promise<void>((resolve, reject) =>
        this.#pack.entry({ name, mode: 0o600 }, content, (error) => (error ? reject(error) : resolve())),
      ),
    ]);
  }
}

function cover(hash: Hash, name: string, content: Buffer): void {
  hash.update(`${name}\n${content.length}\n`).update(content);
}

/** `onProgress` is told how much of the file has been read. */
async function* entriesOf(
  file: string,
  onProgress: (bytes: number) => void,
): AsyncGenerator<{ name: string; content: Buffer }> {
  const [input, extract] = [createReadStream(file, { highWaterMark: MB }), tar.extract()];
  const read = pipeline(input, createGunzip({ chunkSize: 1 << 18 }), extract);
  read.catch(ignore);
  try {
    for await (const entry of extract) {
      if ((entry.header.size ?? 0) > 16 * PART_BYTES) throw new Error('an entry is too large');
      yield { name: entry.header.name, content: await buffer(entry as unknown as NodeJS.ReadableStream) };
      onProgress(input.bytesRead);
    }
    await read;
  } finally {
    input.destroy();
  }
}

/** Reads all of it, and says what it holds only if every byte is as it was written. */
export async function verifyArchive(file: string, onProgress: (bytes: number) => void): Promise<Contents> {
  const hash = createHash('sha256');
  let [made, contents, isWhole]: [string | undefined, unknown, boolean] = [undefined, undefined, false];
  try {
    for await (const { name, content } of entriesOf(file, onProgress)) {
      if (made === undefined && name !== FIRST) throw new Error('it does not begin as a backup of pymcp does');
      made ??= parseStored<{ made: string }>(content.toString(), FORMAT, 'The backup').made;
      if (name === 'contents.json') contents = JSON.parse(content.toString());
      isWhole =
        name === LAST && (JSON.parse(content.toString()) as { sha256: string }).sha256 === hash.copy().digest('hex');
      cover(hash, name, content);
    }
    if (!isWhole || made === undefined) throw new Error('its checksum is missing or wrong');
    return { ...contentsSchema.parse(contents), made: new Date(made).toISOString() };
  } catch (error) {
    if (error instanceof PymcpError) throw error;
    throw new PymcpError('damaged_backup', `The archive is damaged, incomplete or not a backup: ${messageOf(error)}.`);
  }
}

/** Hands over each stream, in the archive's order. What `use` does not read of one is passed over. */
export async function forEachStream(
  file: string,
  onProgress: (bytes: number) => void,
  use: (stream: string, parts: AsyncIterable<Buffer>) => Promise<void>,
): Promise<void> {
  const entries = entriesOf(file, onProgress);
  let next = entries.next();
  const streamOf = (name: string): string => name.replace(/\/\d+$/, '');
  async function* partsOf(stream: string): AsyncGenerator<Buffer> {
    for (let at = await next; !at.done && streamOf(at.value.name) === stream; at = await next) {
      next = entries.next();
      next.catch(ignore);
      yield at.value.content;
    }
  }
  for (let at = await next; !at.done; at = await next) {
    const stream = streamOf(at.value.name);
    const parts = partsOf(stream);
    await use(stream, parts);
    await parts.return(undefined);
    await finished(Readable.from(partsOf(stream)).resume());
  }
}
