import { type FSWatcher, lstatSync, readFileSync, watch } from 'node:fs';
import { attempt } from '../base/errors.ts';
import { timeSlices } from '../base/time-slices.ts';

const SHORTEST_PAUSE_MS = 2000;
/** Polling takes at most this part of one core. */
const DUTY = 1 / 40;

/** The kernel's watches are shared by all of a user's programs, and an editor fails without them. */
let watchesLeft = watchesAllowed() / 4;

function watchesAllowed(): number {
  if (process.platform !== 'linux') return 8192;
  return Number(readFileSync('/proc/sys/fs/inotify/max_user_watches', 'utf8'));
}

/** Paths in this file and its user have one character for each byte, since a name need not be UTF-8. */
export function bytesOf(path: string): Buffer {
  return Buffer.from(path, 'latin1');
}

/**
 * Tells of changes on the host. The kernel tells at once, for the folders that were added first. All are also polled:
 * the kernel has a limited number of watches, drops events when many come, and has none for a network drive.
 */
export class FolderWatch {
  readonly #onChange: (path: string, moved?: boolean) => void;
  readonly #watched = new Map<string, { changedMs: number; watcher?: FSWatcher }>();
  #timer: NodeJS.Timeout | undefined;
  #polling: Promise<void> | undefined;

  /** `onChange` gets the entry that changed, or the folder in which some entry has. `moved` says that it came or went. */
  constructor(onChange: (path: string, moved?: boolean) => void) {
    this.#onChange = onChange;
  }

  /** A file is only polled. */
  add(path: string, changedMs: number, isFolder: boolean): void {
    const known = this.#watched.get(path);
    this.#watched.set(path, { changedMs, watcher: known ? known.watcher : isFolder ? this.#watch(path) : undefined });
    this.#timer ??= setTimeout(() => void this.poll(), SHORTEST_PAUSE_MS).unref();
  }

  remove(path: string): void {
    const watcher = this.#watched.get(path)?.watcher;
    this.#watched.delete(path);
    watcher?.close();
    if (watcher) watchesLeft++;
  }

  poll(): Promise<void> {
    return (this.#polling ??= this.#pollOnce().finally(() => (this.#polling = undefined)));
  }

  close(): void {
    clearTimeout(this.#timer);
    for (const path of this.#watched.keys()) this.remove(path);
  }

  async #pollOnce(): Promise<void> {
    const [began, pause] = [performance.now(), timeSlices()];
    for (const [path, { changedMs }] of this.#watched) {
      if (changeTimeOf(path) !== changedMs) this.#onChange(path);
      await pause();
    }
    clearTimeout(this.#timer);
    const wait = Math.max(SHORTEST_PAUSE_MS, (performance.now() - began) / DUTY);
    if (this.#watched.size > 0) this.#timer = setTimeout(() => void this.poll(), wait).unref();
  }

  #watch(folder: string): FSWatcher | undefined {
    if (watchesLeft < 1) return undefined;
    try {
      const watcher = watch(bytesOf(folder), { persistent: false, encoding: 'latin1' }, (event, name) =>
        name ? this.#onChange(`${folder}/${name}`, event === 'rename') : this.#onChange(folder),
      );
      watchesLeft--;
      return watcher.on('error', () => this.#onChange(folder));
    } catch {
      // Other programs have taken the rest, which leaves polling.
      return undefined;
    }
  }
}

function changeTimeOf(path: string): number | undefined {
  return attempt(() => lstatSync(bytesOf(path)).ctimeMs);
}
