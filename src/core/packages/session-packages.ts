import { weakMemo } from '../../base/weak-memo.ts';
import type { Session } from '../../sessions/session.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';

/** What the server knows of a session's packages. */
class SessionPackages {
  readonly #satisfied = new Set<string>();
  #volume: string | undefined;

  /** Requirements that are known to be met, so that asking again costs nothing. */
  satisfiedIn({ volume }: Sandbox): Set<string> {
    if (volume !== this.#volume) this.changed();
    this.#volume = volume;
    return this.#satisfied;
  }

  changed(): void {
    this.#satisfied.clear();
  }
}

export const packagesOf = weakMemo((_: Session) => new SessionPackages());
