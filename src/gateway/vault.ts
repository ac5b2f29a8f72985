import { statSync } from 'node:fs';
import { valueOfSecret } from '../policy/credentials.ts';
import type { Binding } from '../policy/profile.ts';
import type { Environment } from '../policy/settings.ts';
import type { Secrets } from '../telemetry/secrets.ts';
import { formsOf } from './scrubber.ts';

/** A host can still echo a value that has been rotated out. */
const KEPT_VALUES = 3;

/** The values of the policy's secrets. */
export class Vault {
  readonly #env: Environment;
  readonly #masks: Secrets;
  readonly #known = new Map<string, { stamp: string; value: string; forms: Buffer[][] }>();

  /** `masks` are those of the log and the audit log. */
  constructor(env: Environment, masks: Secrets) {
    this.#env = env;
    this.#masks = masks;
  }

  /** As it is now. Throws if its file has gone: a key that was taken away is not used. */
  valueOf(binding: Binding): string {
    const file = binding.from_file ? statSync(binding.from_file, { throwIfNoEntry: false }) : undefined;
    const stamp = `${binding.from_env} ${binding.from_file} ${file?.ino} ${file?.size} ${file?.ctimeMs}`;
    const known = this.#known.get(binding.name);
    if (known?.stamp === stamp) return known.value;
    const value = valueOfSecret(binding.name, binding, this.#env);
    const forms =
      known?.value === value ? known.forms : [formsOf(value), ...(known?.forms ?? [])].slice(0, KEPT_VALUES);
    this.#masks.addWhole(value);
    this.#known.set(binding.name, { stamp, value, forms });
    return value;
  }

  /** What must not come back from a host of these secrets. */
  formsOf(bindings: Binding[]): Buffer[] {
    return bindings.flatMap((binding) => {
      try {
        this.valueOf(binding);
      } catch {
        // Its earlier values are still known.
      }
      return this.#known.get(binding.name)?.forms.flat() ?? [];
    });
  }
}
