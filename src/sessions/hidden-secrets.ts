import type { Share } from '../policy/profile.ts';
import type { SandboxSpec } from '../sandbox/backend.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { Exposure } from '../shares/exposure.ts';

const WHY = 'A credential was saved in a shared folder, so the sandbox was stopped, to hide it from the next.';

/** Starts sandboxes with their shares' credentials hidden, and stops them as soon as there is one that is not. */
export class HiddenSecrets {
  readonly #byShare = new Map<string, { exposure: Exposure; sandboxes: Set<Sandbox>; finds: number }>();

  async start(shares: Share[], start: (hidden: SandboxSpec['hidden']) => Promise<Sandbox>): Promise<Sandbox> {
    const watched = shares.map((share) => ({ share, state: this.#watch(share.hostPath) }));
    const finds = (): number => watched.reduce((sum, { state }) => sum + state.finds, 0);
    const lists = await Promise.all(
      watched.map(async ({ share, state }) => {
        const found = await state.exposure.credentials().catch((error: unknown) => {
          this.#byShare.delete(share.hostPath);
          throw error;
        });
        return found.map(({ path, isFolder }) => ({ path: `${share.path}/${path}`, isFolder }));
      }),
    );
    const before = finds();
    const sandbox = await start(lists.flat());
    if (finds() !== before) return sandbox.close().then(() => this.start(shares, start));
    for (const { state } of watched) {
      state.sandboxes.add(sandbox);
      void sandbox.ended.then(() => state.sandboxes.delete(sandbox));
    }
    return sandbox;
  }

  close(): void {
    for (const { exposure } of this.#byShare.values()) exposure.close();
  }

  #watch(hostPath: string): { exposure: Exposure; sandboxes: Set<Sandbox>; finds: number } {
    const known = this.#byShare.get(hostPath);
    if (known) return known;
    const counts = { sandboxes: new Set<Sandbox>(), finds: 0 };
    const exposure = new Exposure(hostPath, () => {
      counts.finds++;
      for (const sandbox of counts.sandboxes) void sandbox.close(WHY);
    });
    const state = Object.assign(counts, { exposure });
    this.#byShare.set(hostPath, state);
    return state;
  }
}
