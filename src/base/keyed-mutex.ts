import { ignore } from './waiting.ts';

/** Runs the steps for one key one after another, and those for different keys side by side. */
export class KeyedMutex {
  readonly #last = new Map<string, Promise<unknown>>();

  has(key: string): boolean {
    return this.#last.has(key);
  }

  run<T>(key: string, step: () => T | Promise<T>): Promise<T> {
    const result = (this.#last.get(key) ?? Promise.resolve()).then(step);
    const settled: Promise<unknown> = result
      .catch(ignore)
      .then(() => this.#last.get(key) === settled && this.#last.delete(key));
    this.#last.set(key, settled);
    return result;
  }

  async finished(): Promise<void> {
    await Promise.all(this.#last.values());
  }
}
