import { type Dirent, existsSync, lstatSync, readdirSync, readFileSync, realpathSync, type Stats } from 'node:fs';
import { sep } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { attempt, hasCode, messageOf, PymcpError } from '../base/errors.ts';
import { listed } from '../base/text.ts';
import { timeSlices } from '../base/time-slices.ts';
import { hasCredentialName, mostBytesFor, oftenHoldsLogin, PLAIN_NAME, showsSign, signsFor } from './credentials.ts';
import { bytesOf, FolderWatch } from './folder-watch.ts';
import { GENERATED } from './generated.ts';
import { chainOf, isInside, nameOf, parentOf, relativeTo } from './paths.ts';

/** `path` is below the share, and has one character for each of its bytes. */
export interface Credential {
  share: string;
  path: string;
}

const MAX_FOLDERS = 500_000;
/** gVisor takes 10,000 mounts. */
const MAX_CREDENTIALS = 8000;
/** Of a data set's numbered files, such as `0001.json`, no more are read once this many have held no credential. */
const SERIES_SAMPLE = 1000;
/** What installers and tools fill. Jupyter's checkpoints are copies of people's own files, so they are searched. */
const UNSEARCHED = new Set([...GENERATED, 'site-packages', 'dist-packages']);
for (const name of ['.venv', '.ipynb_checkpoints']) UNSEARCHED.delete(name);
const GIT_DATA = /(^|\/)\.git\/(.*\/)?(objects|refs|logs|lfs)$/;

/** The same for all hard links to a file, and not for a new file that has been given a deleted one's number. */
function identityOf({ dev, ino, birthtimeMs }: Stats): string {
  return `${dev}:${ino}:${birthtimeMs}`;
}

/**
 * The credentials in some shares. With `onNew` they are watched: a mount hides the one file that it was made on, and
 * falls away when the host puts another in its place.
 */
export class Exposure {
  /** Each share by its real path. All paths in here are absolute, in the form of `bytesOf`. */
  readonly #roots: [root: string, share: string][];
  readonly #onNew: (() => void) | undefined;
  readonly #watch: FolderWatch | undefined;
  /** The identity of each credential, also of each file in a folder that is one. */
  readonly #found = new Map<string, string>();
  readonly #identities = new Set<string>();
  /** Credentials whatever their name: the server's own, and what a link with a credential's name leads to. */
  readonly #targets = new Set<string>();
  /** `known` has the folders and credentials in it. */
  readonly #folders = new Map<string, { identity: string; known: Set<string> }>();
  /** Folders that are still to be listed, the shallow ones first. */
  readonly #queue = new Set<string>();
  /** Once a credential has a second name, any file may be that one. */
  #hasLinks = false;
  #isLinkSought = false;
  #searching: Promise<void> | undefined;
  #failure: PymcpError | undefined;

  /** `own` are the server's own private files and folders. */
  constructor(shares: string[], own: string[], onNew?: () => void) {
    const real = (path: string): string => realpathSync(path, 'latin1').replaceAll(sep, '/');
    this.#roots = shares.map((share) => [real(share), share]);
    for (const path of own.filter(existsSync).map(real)) if (this.#inShare(path)) this.#targets.add(path);
    this.#onNew = onNew;
    this.#watch = onNew && new FolderWatch((path, moved) => this.#changed(path, moved));
    for (const [root] of this.#roots) this.#changed(root);
  }

  /** Rejects if the shares cannot be searched whole. */
  async credentials(): Promise<Credential[]> {
    if (!this.#searching) await this.#watch?.poll();
    while (this.#searching) await this.#searching;
    for (const path of this.#found.keys()) if (!statOf(path)) this.#forget(path);
    const outermost = [...this.#found.keys()].filter((path) => !this.#isCovered(path));
    if (outermost.length > MAX_CREDENTIALS) this.#fail(`it has more than ${MAX_CREDENTIALS.toLocaleString('en')}.`);
    if (this.#failure) throw this.#failure;
    return this.#roots.flatMap(([root, share]) =>
      outermost
        .filter((path) => path !== root && isInside(path, root))
        .map((path) => ({ share, path: relativeTo(root, path) })),
    );
  }

  /** Whether this is a hard link to a credential that was found. */
  includes(file: Stats): boolean {
    return file.nlink > 1 && this.#identities.has(identityOf(file));
  }

  close(): void {
    this.#queue.clear();
    this.#watch?.close();
  }

  #fail(reason: string): void {
    this.close();
    this.#failure ??= new PymcpError(
      'invalid_setting',
      `The share ${this.#roots.map(([, share]) => share).join(' or ')} cannot be searched for credentials: ${reason}`,
      'Share a smaller folder. `--no-hide-secrets` shares this one with its credentials.',
    );
    this.#onNew?.();
  }

  /** A credential's own event does not wait behind a long search. */
  #changed(path: string, moved = false): void {
    if (this.#failure) return;
    // Its mounts may have fallen away, even if the same file is back by now.
    if (moved) this.#forget(path);
    this.#examine(path);
    this.#resume();
  }

  #resume(): void {
    if (this.#searching || this.#failure) return;
    if (this.#isLinkSought) for (const folder of this.#folders.keys()) this.#queue.add(folder);
    this.#isLinkSought = false;
    if (this.#queue.size === 0) return;
    this.#searching = nextTurn()
      .then(() => this.#search())
      .then(() => {
        this.#searching = undefined;
        this.#resume();
      });
  }

  async #search(): Promise<void> {
    const pause = timeSlices();
    try {
      for (const folder of this.#queue) {
        this.#queue.delete(folder);
        if (this.#folders.size > MAX_FOLDERS)
          throw new Error(`it has more than ${MAX_FOLDERS.toLocaleString('en')} folders.`);
        const [looksAtAll, series] = [this.#hasLinks || this.#isCovered(`${folder}/`), new Map<string, number>()];
        for (const entry of this.#list(folder)) {
          const path = `${folder}/${entry.name}`;
          if (!entry.isFile()) this.#examine(path, true);
          else if (looksAtAll || this.#targets.has(path)) this.#examine(path);
          else if (PLAIN_NAME.test(entry.name)) continue;
          else if (hasCredentialName(this.#inShare(path))) this.#examine(path);
          else if (signsFor(this.#inShare(path)).length > 0) {
            const shape = entry.name.replace(/[\da-f]+/gi, '0');
            const clean = series.get(shape) ?? 0;
            if (clean < SERIES_SAMPLE) this.#examine(path);
            series.set(shape, this.#found.has(path) ? -Infinity : clean + 1);
          }
          await pause();
        }
        await pause();
      }
    } catch (error) {
      this.#fail(messageOf(error));
    }
  }

  #list(folder: string): Dirent[] {
    const found = statOf(folder);
    if (!found?.isDirectory() || !this.#folders.has(folder)) return [];
    this.#watch?.add(folder, found.ctimeMs, true);
    try {
      return readdirSync(bytesOf(folder), { withFileTypes: true, encoding: 'latin1' });
    } catch (error) {
      // The sandbox's user may be let in where the server's is not.
      if (hasCode(error, 'EACCES') && this.#inShare(folder)) this.#add(folder, found);
      else if (!hasCode(error, 'ENOENT', 'ENOTDIR')) throw error;
      return [];
    }
  }

  /** With `ifNew`, a folder that is known is not listed again. */
  #examine(path: string, ifNew = false): void {
    const [found, name] = [statOf(path), this.#inShare(path)];
    if (!found?.isDirectory()) {
      const isCredential = found?.isFile() && this.#isCredential(path, found);
      if (this.#folders.has(path) || !found) this.#forget(path);
      if (found?.isSymbolicLink() && hasCredentialName(name)) this.#addTargetOf(path);
      return found && isCredential ? this.#add(path, found) : void this.#found.delete(path);
    }
    if (UNSEARCHED.has(nameOf(name)) || GIT_DATA.test(name)) return;
    if (this.#folders.get(path)?.identity !== identityOf(found)) {
      this.#forget(path);
      this.#folders.set(path, { identity: identityOf(found), known: new Set() });
      this.#folders.get(parentOf(path))?.known.add(path);
    } else if (ifNew) return;
    if (hasCredentialName(name) || this.#targets.has(path)) this.#add(path, found);
    this.#queue.add(path);
  }

  #isCredential(path: string, found: Stats): boolean {
    const name = this.#inShare(path);
    if (this.includes(found) || this.#targets.has(path) || hasCredentialName(name) || this.#isCovered(path))
      return true;
    const signs = signsFor(name);
    // A login is often added to such a file in place, which does not change its folder.
    if (oftenHoldsLogin(signs)) this.#watch?.add(path, found.ctimeMs, false);
    try {
      return signs.length > 0 && found.size <= mostBytesFor(signs) && showsSign(readFileSync(bytesOf(path)), signs);
    } catch (error) {
      return hasCode(error, 'EACCES') && isOpenToCode(found);
    }
  }

  /** Code reads `.env` through a link just as well, whatever the file that it leads to is called. */
  #addTargetOf(link: string): void {
    try {
      const target = realpathSync.native(bytesOf(link), 'latin1').replaceAll(sep, '/');
      if (this.#inShare(target) && this.#targets.add(target)) this.#examine(target);
    } catch (error) {
      if (!hasCode(error, 'ENOENT', 'ENOTDIR', 'ELOOP', 'EACCES')) this.#fail(messageOf(error));
    }
  }

  #add(path: string, found: Stats): void {
    const identity = identityOf(found);
    if (found.isFile() && found.nlink > 1 && !this.#identities.has(identity))
      this.#hasLinks = this.#isLinkSought = true;
    this.#identities.add(identity);
    if (this.#found.get(path) === identity) return;
    this.#found.set(path, identity);
    this.#folders.get(parentOf(path))?.known.add(path);
    if (!this.#isCovered(path)) this.#onNew?.();
  }

  #isCovered(path: string): boolean {
    return chainOf(parentOf(path)).some((folder) => this.#found.has(folder) && this.#inShare(folder));
  }

  /** Empty for a share itself, and for what is in none. */
  #inShare(path: string): string {
    const [root] = this.#roots.find(([each]) => path !== each && isInside(path, each)) ?? [];
    return root === undefined ? '' : relativeTo(root, path);
  }

  #forget(path: string): void {
    for (const inner of this.#folders.get(path)?.known ?? []) this.#forget(inner);
    this.#folders.get(parentOf(path))?.known.delete(path);
    this.#folders.delete(path);
    this.#found.delete(path);
    this.#watch?.remove(path);
  }
}

function statOf(path: string): Stats | undefined {
  return attempt(() => lstatSync(bytesOf(path), { throwIfNoEntry: false }));
}

function isOpenToCode({ mode, uid, gid }: Stats): boolean {
  return (mode & (uid === 1000 ? 0o400 : gid === 1000 ? 0o040 : 0o004)) !== 0;
}

/** A sentence for the operator, if code can read any credential of these shares. */
export async function describeExposed(shares: string[], own: string[]): Promise<string | undefined> {
  try {
    const paths = (await new Exposure(shares, own).credentials())
      .map(({ share, path }) => `${Buffer.from(share).toString('latin1')}/${path}`)
      .filter((path) => [statOf(path)].some((found) => found && isOpenToCode(found)));
    return paths.length > 0 ? `Code can read ${listed(paths.map((path) => bytesOf(path).toString()))}.` : undefined;
  } catch (error) {
    return messageOf(error);
  }
}
