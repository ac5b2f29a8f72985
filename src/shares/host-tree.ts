import * as fs from 'node:fs';
import { join } from 'node:path';
import { attempt, hasCode, PymcpError } from '../base/errors.ts';
import { syncFolder } from '../base/files.ts';
import { timeSlices } from '../base/time-slices.ts';
import { nameOf, parentOf } from './paths.ts';
import { CHUNK, digestsOf, type Entry } from './entry.ts';

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK } = fs.constants;

/**
 * A folder of the host, below which no link is followed. Node has no `openat`. On Linux, /proc/self/fd stands in, and a
 * link that is swapped in meanwhile cannot lead out. Elsewhere each folder on the way is looked at before each use.
 */
export class HostTree implements Disposable {
  readonly root: string;
  readonly pause = timeSlices();
  /** The folders on the way to the last path. */
  readonly #open: { name: string; fd: number }[] = [];

  constructor(root: string) {
    this.root = fs.realpathSync(root);
  }

  /** For one system call that does not follow a link in the last part. It is good until the next use of this tree. */
  at(path: string): string {
    return path === '' ? this.root : join(this.#folder(parentOf(path)), nameOf(path));
  }

  /** Undefined also if a file or a link is in the way. */
  stat(path: string): fs.Stats | undefined {
    return attempt(() => fs.lstatSync(this.at(path), { throwIfNoEntry: false }), 'ENOENT', 'ENOTDIR', 'ELOOP');
  }

  /** As bytes, since a name need not be text. */
  list(folder: string): Buffer[] {
    return fs.readdirSync(this.#folder(folder), 'buffer').sort((a, b) => a.compare(b));
  }

  /** A regular file, a MB at a time. */
  *read(path: string): Generator<Buffer> {
    const fd = fs.openSync(this.at(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    try {
      const found = fs.fstatSync(fd);
      for (let at = 0; at < found.size || !found.isFile(); at += CHUNK) {
        const chunk = Buffer.allocUnsafe(Math.max(0, Math.min(CHUNK, found.size - at)));
        if (!found.isFile() || fs.readSync(fd, chunk, 0, chunk.length, at) < chunk.length) throw changedMeanwhile(path);
        yield chunk;
      }
    } finally {
      fs.closeSync(fd);
    }
  }

  /** Undefined unless it is a file of at most that size that can be read. */
  readSmall(path: string, maxBytes: number): Buffer | undefined {
    try {
      const found = this.stat(path);
      return found?.isFile() && found.size <= maxBytes ? Buffer.concat([...this.read(path)]) : undefined;
    } catch (error) {
      if (hasCode(error, 'EACCES', 'EPERM', 'ENOENT', 'ELOOP')) return undefined;
      throw error;
    }
  }

  async versionOf(path: string): Promise<Entry | undefined> {
    const found = this.stat(path);
    if (!found) return undefined;
    const version: Entry = { kind: 'p', mode: found.mode & 0o777, size: 0, content: '' };
    if (found.isSymbolicLink()) return { ...version, kind: 'l', content: fs.readlinkSync(this.at(path)) };
    if (!found.isFile()) return found.isDirectory() ? { ...version, kind: 'd' } : version;
    for (const chunk of this.read(path)) {
      version.content += digestsOf(chunk);
      version.size += chunk.length;
      await this.pause();
    }
    return { ...version, kind: 'f' };
  }

  /** Brings the names in these folders to the disk. One that is gone is passed over. */
  sync(folders: string[]): void {
    for (const folder of new Set(folders)) if (this.stat(folder)?.isDirectory()) syncFolder(this.#folder(folder));
  }

  /** Call after a folder has been removed or made. */
  forget(): void {
    for (const { fd } of this.#open.splice(0)) fs.closeSync(fd);
  }

  [Symbol.dispose](): void {
    this.forget();
  }

  #folder(path: string): string {
    const names = path === '' ? [] : path.split('/');
    if (process.platform !== 'linux') return names.reduce(plainFolder, this.root);
    let depth = 0;
    while (depth < names.length && this.#open[depth]?.name === names[depth]) depth++;
    if (depth < names.length) for (const { fd } of this.#open.splice(depth)) fs.closeSync(fd);
    const reached = (count: number): string => (count === 0 ? this.root : `/proc/self/fd/${this.#open[count - 1]?.fd}`);
    for (const name of names.slice(depth))
      this.#open.push({ name, fd: fs.openSync(join(reached(depth++), name), O_RDONLY | O_DIRECTORY | O_NOFOLLOW) });
    return reached(names.length);
  }
}

export function changedMeanwhile(path: string): PymcpError {
  return new PymcpError('file_changed', `${path} changed on the host meanwhile.`);
}

function plainFolder(parent: string, name: string): string {
  if (fs.lstatSync(join(parent, name)).isDirectory()) return join(parent, name);
  throw Object.assign(new Error(`${name} is not a folder`), { code: 'ENOTDIR' });
}
