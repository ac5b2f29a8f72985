import type { Share } from '../policy/profile.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { Exposure } from '../shares/exposure.ts';

const WHY =
  'A credential was saved in a shared folder, so the sandbox was stopped. The next sandbox will have it hidden.';

interface Watched {
  exposure: Exposure;
  sandboxes: Set<Sandbox>;
  finds: number;
}

/** Starts sandboxes with their shares' credentials hidden, and stops them as soon as there is one that is not. */
export class HiddenSecrets {
  /** By all of a sandbox's shares together, since a hard link can lead from one to another. */
  readonly #watched = new Map<string, Watched>();

  readonly #own: string[];

  constructor(own: string[]) {
    this.#own = own;
  }

  async start(shares: Share[], start: (hidden: string[]) => Promise<Sandbox>): Promise<Sandbox> {
    const folders = shares.map(({ hostPath }) => hostPath);
    const key = folders.join('\0');
    const watched = this.#watched.get(key) ?? watch(folders, this.#own);
    this.#watched.set(key, watched);
    const found = await watched.exposure.credentials().catch((error: unknown) => {
      this.#watched.delete(key);
      throw error;
    });
    const before = watched.finds;
    const mounts = new Map(shares.map(({ hostPath, path }) => [hostPath, Buffer.from(path).toString('latin1')]));
    const sandbox = await start(found.map(({ share, path }) => `${mounts.get(share)}/${path}`));
    if (watched.finds !== before) return sandbox.close().then(() => this.start(shares, start));
    watched.sandboxes.add(sandbox);
    void sandbox.ended.then(() => watched.sandboxes.delete(sandbox));
    return sandbox;
  }

  close(): void {
    for (const { exposure } of this.#watched.values()) exposure.close();
  }
}

function watch(folders: string[], own: string[]): Watched {
  const counts = { sandboxes: new Set<Sandbox>(), finds: 0 };
  const exposure = new Exposure(folders, own, () => {
    counts.finds++;
    for (const sandbox of counts.sandboxes) void sandbox.close(WHY);
  });
  return Object.assign(counts, { exposure });
}
