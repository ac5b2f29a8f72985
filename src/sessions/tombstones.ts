import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { readTextIfThere, removeOlderThan, writeDurably } from '../base/files.ts';
import { DAY_MS } from '../base/stored.ts';

const KEPT_MS = 365 * DAY_MS;

/** A sentence on why a session is gone or was replaced, for the agent that next uses its name. */
export class Tombstones {
  readonly #folder: string;

  constructor(stateDir: string) {
    this.#folder = join(stateDir, 'deleted');
  }

  leave(key: string, why: string): void {
    writeDurably(join(this.#folder, key), why);
  }

  read(key: string): string | undefined {
    return readTextIfThere(join(this.#folder, key));
  }

  remove(key: string): void {
    rmSync(join(this.#folder, key), { force: true });
  }

  removeOld(): void {
    removeOlderThan(KEPT_MS, this.#folder);
  }
}
