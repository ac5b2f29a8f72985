import { type FSWatcher, lstatSync, readdirSync, readFileSync, type Stats, watch } from 'node:fs';
import { join } from 'node:path';
import { hasCode, messageOf, PymcpError } from '../base/errors.ts';
import { timeSlices } from '../base/time-slices.ts';
import { CREDENTIAL_BYTES, isCredential } from './credentials.ts';
import { ENVIRONMENT_MARK, GENERATED } from './generated.ts';
import { isInside, joined, nameOf } from './paths.ts';

/** By its path in the share. */
export interface Credential {
  path: string;
  isFolder: boolean;
}

const MAX_FOLDERS = 20_000;
const MAX_CREDENTIALS = 500;

/**
 * The credentials in one share. With `onNew` they are watched: a mount hides the one file that it was made on, and
 * falls away when the host puts another in its place.
 */
export class Exposure {
  readonly #root: string;
  readonly #onNew: (() => void) | undefined;
  readonly #found = new Map<string, Credential & { inode: number }>();
  readonly #folders = new Map<string, { inode: number; watcher: FSWatcher | undefined }>();
  readonly #pause = timeSlices();
  #scanning: Promise<void>;

  constructor(root: string, onNew?: () => void) {
    [this.#root, this.#onNew] = [root, onNew];
    this.#scanning = this.#guarded(this.#visit(''));
  }

  /** Rejects if the share cannot be searched, or watched, whole. */
  async credentials(): Promise<Credential[]> {
    await this.#scanning;
    return [...this.#found.values()]
      .filter(({ path }) => this.#stat(path))
      .map(({ path, isFolder }) => ({ path, isFolder }));
  }

  close(): void {
    this.#forget('');
  }

  #guarded(scan: Promise<void>): Promise<void> {
    const checked = scan.catch((error: unknown) => {
      this.close();
      this.#onNew?.();
      const message = `The share ${this.#root} cannot be searched for credentials: ${messageOf(error)}`;
      throw new PymcpError('invalid_setting', message, 'Share a smaller folder, or leave out `--hide-secrets`.');
    });
    checked.catch(() => {});
    return checked;
  }

  #changed(path: string): void {
    // A credential's own event must not wait behind a long scan.
    const visit = this.#visit(path);
    this.#scanning = this.#guarded(Promise.all([this.#scanning, visit]).then(() => {}));
  }

  async #visit(path: string): Promise<void> {
    const found = path === '' ? lstatSync(`${this.#root}/.`) : this.#stat(path);
    const known = this.#folders.get(path);
    if (known?.inode === found?.ino && known) return;
    if (known) this.#forget(path);
    if (!found || found.isSymbolicLink()) return void this.#found.delete(path);
    if (found.isDirectory() && (GENERATED.has(nameOf(path)) || (path && this.#stat(joined(path, ENVIRONMENT_MARK)))))
      return;
    if (path && isCredential(path, () => this.#read(path, found))) return this.#add(path, found);
    if (!found.isDirectory() || /(^|\/)\.git\/(.*\/)?(objects|refs|logs|lfs)$/.test(path)) return;
    for (const name of this.#enter(path, found)) {
      await this.#visit(joined(path, name));
      await this.#pause();
    }
  }

  #enter(path: string, found: Stats): string[] {
    if (this.#folders.size >= MAX_FOLDERS)
      throw new Error(`it has more than ${MAX_FOLDERS.toLocaleString('en')} folders.`);
    try {
      const whole = join(this.#root, path);
      const watcher =
        this.#onNew && watch(whole, { persistent: false }, (_, name) => name && this.#changed(joined(path, name)));
      this.#folders.set(path, { inode: found.ino, watcher: watcher?.on('error', () => this.#changed(path)) });
      return readdirSync(whole);
    } catch (error) {
      // The sandbox's user may be let in where the server's is not.
      if (hasCode(error, 'EACCES') && path) this.#add(path, found);
      else if (!hasCode(error, 'ENOENT', 'ENOTDIR')) throw error;
      return [];
    }
  }

  #add(path: string, found: Stats): void {
    if (this.#found.get(path)?.inode === found.ino) return;
    this.#found.set(path, { path, isFolder: found.isDirectory(), inode: found.ino });
    if (this.#found.size > MAX_CREDENTIALS) throw new Error(`it has more than ${MAX_CREDENTIALS} of them.`);
    this.#onNew?.();
  }

  #forget(folder: string): void {
    for (const path of this.#found.keys()) if (isInside(path, folder)) this.#found.delete(path);
    for (const [path, { watcher }] of this.#folders)
      if (isInside(path, folder) && this.#folders.delete(path)) watcher?.close();
  }

  #stat(path: string): Stats | undefined {
    try {
      return lstatSync(join(this.#root, path), { throwIfNoEntry: false });
    } catch {
      return undefined;
    }
  }

  #read(path: string, found: Stats): Buffer | undefined {
    try {
      return found.isFile() && found.size <= CREDENTIAL_BYTES ? readFileSync(join(this.#root, path)) : undefined;
    } catch {
      return undefined;
    }
  }
}

/** A sentence for the operator, if code can read any credential of these shares. */
export async function describeExposed(shares: string[]): Promise<string | undefined> {
  const said: string[] = [];
  for (const share of shares) {
    const found = await new Exposure(share).credentials().catch((error: unknown) => void said.push(messageOf(error)));
    const paths = found?.map(({ path }) => join(share, path)).filter(isOpenToCode) ?? [];
    if (paths.length > 0)
      said.push(`Code can read ${paths.slice(0, 20).join(', ')}${paths[20] ? ` and ${paths.length - 20} more` : ''}.`);
  }
  return said.join(' ') || undefined;
}

function isOpenToCode(path: string): boolean {
  const found = lstatSync(path, { throwIfNoEntry: false });
  return found !== undefined && (found.mode & (found.uid === 1000 ? 0o400 : found.gid === 1000 ? 0o040 : 0o004)) !== 0;
}
