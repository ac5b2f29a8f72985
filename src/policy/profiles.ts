import { SIGNED_IN } from './people.ts';
import { LOCAL, type Profile, profileFor } from './profile.ts';
import type { Settings } from './settings.ts';

/** Each principal's profile under the present policy. It is the same object for as long as that lasts. */
export class Profiles {
  readonly #settings: Settings;
  readonly #made = new Map<string, Profile>();
  /** Those of each person's latest token. */
  readonly #groups = new Map<string, string[]>();

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  of(principal: string, groups = this.#groups.get(principal) ?? []): Profile {
    const sorted = principal.startsWith(SIGNED_IN) ? [...new Set(groups)].sort() : [];
    const key = JSON.stringify([principal, ...sorted]);
    const profile =
      this.#made.get(key) ??
      profileFor(this.#settings, principal, this.#settings.multiTenant || principal !== LOCAL, sorted);
    this.#made.set(key, profile);
    return profile;
  }

  /** With a token's groups. Links and operators then get this profile too, as the latest that is known. */
  signedIn(principal: string, groups: string[]): Profile {
    this.#groups.set(principal, groups);
    return this.of(principal);
  }

  /** For one that may have been made under an earlier policy. */
  latest({ principal, groups }: Profile): Profile {
    return this.of(principal, groups);
  }

  onReload(): void {
    this.#made.clear();
  }
}
