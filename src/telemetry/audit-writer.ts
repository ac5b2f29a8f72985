import {
  closeSync,
  existsSync,
  fdatasyncSync,
  fstatSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  readSync,
  rmSync,
  statSync,
  unlinkSync,
  writeSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { hasCode } from '../base/errors.ts';
import { makeFolderDurably, syncFolder } from '../base/files.ts';
import { MB } from '../base/text.ts';
import type { Policy } from '../policy/schema.ts';
import { auditFile, auditFiles, chained, type Head, headOf, NO_HEAD } from './audit-files.ts';

/** The lock is held for one write. One this old is that of a killed server. */
const STALE_MS = 2000;
const NAP = new Int32Array(new SharedArrayBuffer(4));

/** Appends chained lines. Several servers can share the folder. */
export class AuditWriter {
  readonly #folder: string;
  readonly #lock: string;
  readonly #limits: Policy['audit'];
  #file: { fd: number; number: number; end: number } | undefined;
  #head = NO_HEAD;

  constructor(folder: string, limits: Policy['audit']) {
    this.#folder = folder;
    this.#lock = `${folder}.lock`;
    this.#limits = limits;
  }

  /** Returns the line. */
  append(fields: object): string {
    this.#takeLock();
    try {
      return this.#write(fields);
    } catch (error) {
      this.close();
      throw error;
    } finally {
      unlinkSync(this.#lock);
    }
  }

  /** Brings the lines so far to the disk. */
  sync(): void {
    if (this.#file) fdatasyncSync(this.#file.fd);
  }

  /** The next line opens it again. */
  close(): void {
    if (this.#file) closeSync(this.#file.fd);
    this.#file = undefined;
  }

  #takeLock(): void {
    for (const began = performance.now(); ; Atomics.wait(NAP, 0, 0, 0.2)) {
      try {
        return closeSync(openSync(this.#lock, 'wx', 0o600));
      } catch (error) {
        if (hasCode(error, 'ENOENT')) mkdirSync(dirname(this.#lock), { recursive: true, mode: 0o700 });
        else if (!hasCode(error, 'EEXIST') || performance.now() - began > 5 * STALE_MS) throw error;
      }
      const taken = statSync(this.#lock, { throwIfNoEntry: false })?.mtimeMs;
      if (taken !== undefined && Math.abs(Date.now() - taken) > STALE_MS) rmSync(this.#lock, { force: true });
    }
  }

  #write(fields: object): string {
    const { file, torn } = this.#isCurrent() && this.#file ? { file: this.#file, torn: false } : this.#reopen();
    // A file's first line says which files there should be, so that rotation can be distinguished from removal.
    const names = file.end === 0 ? auditFiles(this.#folder) : [];
    const stale = names.slice(0, -this.#limits.files);
    const marks = { oldest_file: names[stale.length], after_torn_line: torn || undefined };
    const { line, ...head } = chained({ ...fields, ...marks }, this.#head);
    const bytes = Buffer.from(torn ? `\n${line}` : line);
    if (writeSync(file.fd, bytes) < bytes.length) {
      ftruncateSync(file.fd, file.end);
      throw new Error('the disk is full');
    }
    file.end += bytes.length;
    this.#head = head;
    for (const old of stale) rmSync(join(this.#folder, old), { force: true });
    return line;
  }

  /** Whether nobody else has written since our last line, and there is room after it. */
  #isCurrent(): boolean {
    if (!this.#file) return false;
    const { size, nlink } = fstatSync(this.#file.fd);
    const next = join(this.#folder, auditFile(this.#file.number + 1));
    return nlink > 0 && size === this.#file.end && size < this.#limits.file_mb * MB && !existsSync(next);
  }

  #reopen(): { file: { fd: number; number: number; end: number }; torn: boolean } {
    this.close();
    makeFolderDurably(this.#folder);
    const names = auditFiles(this.#folder);
    let found: Head | undefined;
    for (const name of names.slice(-2).reverse()) found ??= headOf(join(this.#folder, name));
    // If lines that this server has seen are gone, the gap is to show.
    if (found && found.seq >= this.#head.seq) this.#head = found;
    for (let number = Number.parseInt(names.at(-1) ?? '1', 10); ; number++) {
      const fd = openSync(join(this.#folder, auditFile(number)), 'a+', 0o600);
      const [{ size }, last] = [fstatSync(fd), Buffer.from('\n')];
      this.#file = { fd, number, end: size };
      if (size > 0) readSync(fd, last, 0, 1, size - 1);
      else syncFolder(this.#folder);
      if (last[0] !== 10 || size < this.#limits.file_mb * MB) return { file: this.#file, torn: last[0] !== 10 };
      // A synced line of the next file must not follow a gap in this one.
      this.sync();
      this.close();
    }
  }
}
