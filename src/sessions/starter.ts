import pLimit, { type LimitFunction } from 'p-limit';
import { randomName } from '../base/files.ts';
import { KeyedMutex } from '../base/keyed-mutex.ts';
import { ignore } from '../base/waiting.ts';
import { needsAddresses } from '../policy/host-rules.ts';
import type { PackageRules } from '../policy/package-rules.ts';
import type { Profile } from '../policy/profile.ts';
import { withHistoryLimits } from '../policy/schema.ts';
import type { Settings } from '../policy/settings.ts';
import type { Backend } from '../sandbox/backend.ts';
import { GuestCode } from '../sandbox/guest-code.ts';
import type { Hello } from '../sandbox/messages.ts';
import type { Registry } from '../sandbox/registry.ts';
import { Sandbox, type SandboxOptions } from '../sandbox/sandbox.ts';
import { SHOWN_BYTES } from '../sandbox/shown-bytes.ts';
import { Secrets } from '../telemetry/secrets.ts';
import { HiddenSecrets } from './hidden-secrets.ts';

/** All that is fixed when a sandbox starts. */
export type Shape = Pick<Profile, 'limits' | 'shares'> & {
  image: string;
  passedEnv?: Profile['passedEnv'];
  approvals?: boolean;
  addsAddresses?: boolean;
  hideSecrets?: boolean;
};

export function shapeOf({ hide_secrets }: Settings, profile: Profile, image: string): Shape {
  const { limits, shares, passedEnv, confirmation, hosts, mayRequest } = profile;
  const addsAddresses = needsAddresses([...hosts.filter(({ host }) => host), ...mayRequest]);
  const hideSecrets = hide_secrets && shares.length > 0;
  return { image, limits, shares, passedEnv, approvals: confirmation === 'ask', addsAddresses, hideSecrets };
}

/** The owner of the pool's starts, and the sweep's. */
export const NOBODY = '';

/** Starts sandboxes, a few at a time, and makes and removes their volumes. */
export class Starter {
  readonly backend: Backend;
  readonly hiddenSecrets: HiddenSecrets;
  readonly #settings: Settings;
  readonly #registry: Registry;
  readonly #rules: PackageRules;
  readonly #guest: GuestCode;
  readonly #starting: LimitFunction;
  readonly #startingFor = new Map<string, LimitFunction>();
  /** Volumes that are nobody's, and that the engine has not yet removed. */
  readonly #unwanted = new Set<string>();
  /** By image. */
  readonly #defaultIndexes = new Map<string, string | undefined>();
  readonly #askingIndex = new KeyedMutex();

  constructor(settings: Settings, backend: Backend, registry: Registry, rules: PackageRules) {
    this.backend = backend;
    this.hiddenSecrets = new HiddenSecrets(settings.privatePaths);
    this.#settings = settings;
    this.#registry = registry;
    this.#rules = rules;
    this.#guest = new GuestCode(settings.stateDir);
    this.#starting = pLimit(backend.concurrentStarts);
  }

  /** On a new volume, which is spare until a session claims it. */
  fresh(owner: string, shape: Shape, preload: string[] = []): Promise<Sandbox> {
    const volume = `pymcp-${randomName(10)}`;
    return this.#limited(owner, async () => {
      this.#registry.markSpare(volume);
      try {
        await this.backend.createVolume(volume, shape.limits);
        const sandbox = await this.#start({ ...this.#options(volume, shape, preload), isNew: true }, shape);
        this.#defaultIndexes.set(shape.image, sandbox.hello.index_url ?? undefined);
        // The engine works, so it may now take what it would not before.
        if (this.#unwanted.size > 0) this.tidy().catch(ignore);
        return sandbox;
      } catch (error) {
        await this.abandon(volume).catch(ignore);
        throw error;
      }
    });
  }

  resume(owner: string, volume: string, shape: Shape): Promise<Sandbox> {
    return this.#limited(owner, () => this.#start(this.#options(volume, shape, []), shape));
  }

  /** The index of an image's pip. The host connects to it, so only a sandbox on a new volume is asked, before any code. */
  defaultIndex(image: string): Promise<string | undefined> {
    return this.#askingIndex.run(image, async () => {
      if (!this.#defaultIndexes.has(image))
        this.discard(
          await this.fresh(NOBODY, { image, limits: withHistoryLimits(this.#settings.limits), shares: [] }),
        ).catch(ignore);
      return this.#defaultIndexes.get(image);
    });
  }

  /** What a volume says of itself. */
  inspect(volume: string): Promise<Hello> {
    return this.onVolume(volume, async ({ hello }) => hello);
  }

  /** With a sandbox that runs nothing of the volume's, and does not count as its use. */
  async onVolume<T>(
    volume: string,
    use: (sandbox: Sandbox) => Promise<T>,
    limits = withHistoryLimits(this.#settings.limits),
  ): Promise<T> {
    const options = {
      ...this.#options(volume, { image: this.#settings.image, limits, shares: [] }, []),
      inspectOnly: true,
    };
    const sandbox = await this.#limited(NOBODY, () => Sandbox.start(this.backend, this.#guest, options));
    return use(sandbox).finally(() => sandbox.close());
  }

  async discard(sandbox: Sandbox): Promise<void> {
    await sandbox.close();
    await this.abandon(sandbox.volume);
  }

  /** Removes a volume that no session has. If that fails, `tidy` tries again. */
  async abandon(volume: string): Promise<void> {
    await this.removeVolume(volume).catch((error: unknown) => {
      this.#unwanted.add(volume);
      throw error;
    });
  }

  async tidy(): Promise<void> {
    for (const volume of this.#unwanted) await this.abandon(volume);
  }

  async removeVolume(volume: string): Promise<void> {
    await this.backend.removeVolume(volume);
    this.#registry.unmarkSpare(volume);
    this.#unwanted.delete(volume);
  }

  #start(options: SandboxOptions, { hideSecrets }: Shape): Promise<Sandbox> {
    let { isNew } = options;
    const start = (hidden?: SandboxOptions['hidden']): Promise<Sandbox> =>
      Sandbox.start(this.backend, this.#guest, { ...options, isNew, hidden }).finally(() => (isNew = false));
    return hideSecrets ? this.hiddenSecrets.start(options.shares, start) : start();
  }

  /** A principal has only one round of starts in the common queue, so its many cannot keep another's one waiting. */
  #limited<T>(owner: string, start: () => Promise<T>): Promise<T> {
    const own = this.#startingFor.get(owner) ?? pLimit(this.#starting.concurrency);
    this.#startingFor.set(owner, own);
    return own(() => this.#starting(start));
  }

  #options(volume: string, shape: Shape, preload: string[]): SandboxOptions {
    const { system_access, caCertificates } = this.#settings;
    const { passedEnv = {}, approvals = false, hideSecrets: _, ...spec } = shape;
    const config = {
      ...shape.limits,
      system_access,
      keep_variables: this.#settings.sessions.keep_variables,
      approvals,
      env: passedEnv,
      masks: Object.values(passedEnv).flatMap((value) => new Secrets().addWhole(value)),
      shares: shape.shares.map((share) => share.path),
      shown_bytes: SHOWN_BYTES,
      known_imports: [...this.#rules.byImport.keys()],
      helpers: this.#rules.helpers,
      ca_certificates: caCertificates,
      // The libraries would take too large a share of a small session.
      preload: shape.limits.memory_mb >= 1024 ? preload : [],
    };
    return { volume, ...spec, config };
  }
}
