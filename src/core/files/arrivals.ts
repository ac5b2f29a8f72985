import { listed } from '../../base/text.ts';
import { sessionKey } from '../../sandbox/registry.ts';

/** The files that people have uploaded and no result has named yet. This outlasts a session's idling. */
export class Arrivals {
  readonly #bySession = new Map<string, { paths: string[]; count: number }>();

  add(principal: string, session: string, path: string): void {
    const key = sessionKey(principal, session);
    const { paths, count } = this.#bySession.get(key) ?? { paths: [], count: 0 };
    this.#bySession.set(key, { paths: [...paths, path].slice(0, 20), count: count + 1 });
  }

  take(principal: string, session: string | undefined): string[] {
    const key = this.#bySession.size > 0 && session !== undefined ? sessionKey(principal, session) : '';
    const arrived = this.#bySession.get(key);
    this.#bySession.delete(key);
    return arrived ? [`The user has uploaded ${listed(arrived.paths, arrived.count)}.`] : [];
  }
}
