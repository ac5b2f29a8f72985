import { KeyedMutex } from '../base/keyed-mutex.ts';
import { type Registry, sessionKey } from '../sandbox/registry.ts';
import type { Session } from './session.ts';

/** The named sessions on which this server has the lease, by their keys. */
export class Leases extends Map<string, Session> {
  /** Allows one change at a time for each name: leasing it, stopping it or deleting it. */
  readonly changing = new KeyedMutex();
  readonly #registry: Registry;

  constructor(registry: Registry) {
    super();
    this.#registry = registry;
  }

  release(key: string): void {
    this.delete(key);
    this.#registry.release(key);
  }
}

export function keyOf({ profile, name }: Session): string {
  return sessionKey(profile.principal, name ?? '');
}
