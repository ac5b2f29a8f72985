import { randomName } from './files.ts';
import { sha256 } from './text.ts';

/** Values that are found by a random secret until they expire. Only a secret's hash is kept, and only in memory. */
export class ExpiringSecrets<T extends { principal: string; expires: number }> {
  readonly #byHash = new Map<string, T>();
  readonly #limit: number;
  readonly #onRemove: ((value: T) => void) | undefined;

  /** Past `limit`, a principal loses its own oldest value, so nobody can push out another's. */
  constructor(limit: number, onRemove?: (value: T) => void) {
    this.#limit = limit;
    this.#onRemove = onRemove;
  }

  add(value: T): string {
    let own = 1;
    for (const [hash, { principal, expires }] of [...this.#byHash].reverse())
      if (expires < Date.now() || (principal === value.principal && ++own > this.#limit)) this.#remove(hash);
    const secret = randomName(24);
    this.#byHash.set(sha256(secret), value);
    return secret;
  }

  find(secret = ''): T | undefined {
    const found = this.#byHash.get(sha256(secret));
    return found && found.expires > Date.now() ? found : undefined;
  }

  take(secret = ''): T | undefined {
    const found = this.find(secret);
    this.#remove(sha256(secret));
    return found;
  }

  clear(): void {
    for (const hash of this.#byHash.keys()) this.#remove(hash);
  }

  #remove(hash: string): void {
    const value = this.#byHash.get(hash);
    this.#byHash.delete(hash);
    if (value) this.#onRemove?.(value);
  }
}
