import { createHash } from 'node:crypto';

const ASSUME_UNCHANGED = 0x80;
const EXTENDED = 0x40;

/** git's list of tracked files, in its versions 2 to 4. It is read here, since running git would run the repository's settings. */
export class GitIndex {
  /** Where each path's flags are. */
  readonly #flagsAt = new Map<string, number>();
  readonly #bytes: Buffer;
  readonly #hash: 'sha1' | 'sha256';

  /** Of a damaged one, what comes before the damage counts. */
  constructor(bytes: Buffer, hash: 'sha1' | 'sha256') {
    [this.#bytes, this.#hash] = [bytes, hash];
    if (bytes.length < 12 || bytes.toString('latin1', 0, 4) !== 'DIRC') return;
    const isCompressed = bytes.readUInt32BE(4) === 4;
    let name: Buffer = Buffer.alloc(0);
    for (let left = bytes.readUInt32BE(8), start = 12; left > 0; left--) {
      const flags = start + 40 + (hash === 'sha1' ? 20 : 32);
      let at = flags + ((bytes[flags] ?? 0) & EXTENDED ? 4 : 2);
      let dropped = isCompressed ? -1 : name.length;
      for (let more = isCompressed; more; more = (bytes[at++] ?? 0) > 0x7f)
        dropped = (dropped + 1) * 128 + ((bytes[at] ?? 0) & 0x7f);
      const end = bytes.indexOf(0, at);
      if (end < 0 || dropped > name.length || name.length - dropped + end - at > 4096) return;
      name = Buffer.concat([name.subarray(0, name.length - dropped), bytes.subarray(at, end)]);
      this.#flagsAt.set(name.toString(), flags);
      start = isCompressed ? end + 1 : start + ((end - start + 8) & ~7);
    }
  }

  get paths(): Iterable<string> {
    return this.#flagsAt.keys();
  }

  /** A copy in which git does not miss these paths. */
  excusing(paths: string[]): Buffer {
    if (paths.length === 0) return this.#bytes;
    const copy = Buffer.from(this.#bytes);
    for (const at of paths.flatMap((path) => this.#flagsAt.get(path) ?? []))
      copy[at] = (copy[at] ?? 0) | ASSUME_UNCHANGED;
    const end = Math.max(0, copy.length - (this.#hash === 'sha1' ? 20 : 32));
    createHash(this.#hash).update(copy.subarray(0, end)).digest().copy(copy, end);
    return copy;
  }
}
