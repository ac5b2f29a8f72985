import type { Readable } from 'node:stream';
import type { Header } from 'tar-stream';

const BLOCK = 512;
const END_MARK = Buffer.alloc(2 * BLOCK);

/** Tells a whole tar stream from one that was cut between two entries, which a proxy can end cleanly. */
export class EndMark {
  #received = 0;
  #last: Buffer = Buffer.alloc(0);
  #entriesEnd = 0;

  constructor(archive: Readable) {
    archive.on('data', (chunk: Buffer) => {
      this.#received += chunk.length;
      this.#last = Buffer.concat([this.#last, chunk.subarray(-END_MARK.length)]).subarray(-END_MARK.length);
    });
  }

  /** A file's own zeros must not pass for the mark. */
  pass({ offset, header: { type, size } }: { offset: number; header: Header }): void {
    this.#entriesEnd = offset + BLOCK + (type === 'directory' ? 0 : Math.ceil(size / BLOCK) * BLOCK);
  }

  get seen(): boolean {
    return this.#received >= this.#entriesEnd + END_MARK.length && this.#last.equals(END_MARK);
  }
}
