import { availableParallelism } from 'node:os';
import pLimit from 'p-limit';
import { randomName } from '../base/files.ts';
import { ignore } from '../base/waiting.ts';
import type { PackageRules } from '../policy/package-rules.ts';
import type { Profile } from '../policy/profile.ts';
import type { Settings } from '../policy/settings.ts';
import type { Backend } from '../sandbox/backend.ts';
import { GuestCode } from '../sandbox/guest-code.ts';
import type { Hello } from '../sandbox/messages.ts';
import { Sandbox, type SandboxOptions } from '../sandbox/sandbox.ts';
import { SHOWN_BYTES } from './output-log.ts';
import type { Registry } from '../sandbox/registry.ts';

/** All that is fixed when a sandbox starts. */
export type Shape = Pick<Profile, 'limits' | 'shares'> & { image: string };

/** Starts sandboxes, a few at a time, and makes and removes their volumes. */
export class Launcher {
  readonly backend: Backend;
  readonly #settings: Settings;
  readonly #registry: Registry;
  readonly #knownImports: string[];
  readonly #guest: GuestCode;
  readonly #starting = pLimit(Math.max(4, availableParallelism()));

  constructor(settings: Settings, backend: Backend, registry: Registry, rules: PackageRules) {
    this.backend = backend;
    this.#settings = settings;
    this.#registry = registry;
    this.#knownImports = [...rules.byImport.keys()];
    this.#guest = new GuestCode(settings.stateDir);
  }

  /** On a new volume, which is spare until a session claims it. */
  fresh(shape: Shape, preload: string[] = []): Promise<Sandbox> {
    const volume = `pymcp-${randomName(10)}`;
    return this.#starting(async () => {
      this.#registry.markSpare(volume);
      try {
        await this.backend.createVolume(volume, shape.limits);
        return await Sandbox.start(this.backend, this.#guest, this.#options(volume, shape, preload));
      } catch (error) {
        await this.backend.removeVolume(volume).catch(ignore);
        this.#registry.unmarkSpare(volume);
        throw error;
      }
    });
  }

  resume(volume: string, shape: Shape): Promise<Sandbox> {
    return this.#starting(() => Sandbox.start(this.backend, this.#guest, this.#options(volume, shape, [])));
  }

  /** What a volume says of itself. */
  inspect(volume: string): Promise<Hello> {
    const shape = { image: this.#settings.image, limits: this.#settings.limits, shares: [] };
    return this.#starting(async () => {
      const sandbox = await Sandbox.start(this.backend, this.#guest, {
        ...this.#options(volume, shape, []),
        inspectOnly: true,
      });
      await sandbox.close();
      return sandbox.hello;
    });
  }

  async discard(sandbox: Sandbox): Promise<void> {
    await sandbox.close();
    await this.removeVolume(sandbox.volume);
  }

  async removeVolume(volume: string): Promise<void> {
    await this.backend.removeVolume(volume);
    this.#registry.unmarkSpare(volume);
  }

  #options(volume: string, shape: Shape, preload: string[]): SandboxOptions {
    const { system_access, passedEnv, caCertificates } = this.#settings;
    const config = {
      ...shape.limits,
      system_access,
      env: passedEnv,
      shares: shape.shares.map((share) => share.path),
      shown_bytes: SHOWN_BYTES,
      known_imports: this.#knownImports,
      ca_certificates: caCertificates,
      // The libraries would take too large a share of a small session.
      preload: shape.limits.memory_mb >= 1024 ? preload : [],
    };
    return { volume, ...shape, config };
  }
}
