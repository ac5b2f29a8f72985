import { join } from 'node:path';
import { readTextIfThere, writeWhole } from '../base/files.ts';
import { sha256 } from '../base/text.ts';
import { frontEndOf, SIGNED_IN } from '../policy/people.ts';

/** What each person was last called by their provider or their front end. They may have chosen it, so it decides nothing. */
export class Names {
  readonly #folder: string;
  readonly #known = new Map<string, string>();

  constructor(stateDir: string) {
    this.#folder = join(stateDir, 'cache', 'names');
  }

  remember(principal: string, name: string | undefined): void {
    if (!name || this.#known.get(principal) === name) return;
    this.#known.set(principal, name);
    try {
      writeWhole(join(this.#folder, sha256(principal)), name);
    } catch {
      // The next sign-in brings it again.
    }
  }

  /** The names for the people in a line of the audit log. */
  in({ principal, owner, approver }: Record<string, unknown>): Record<string, string> {
    const names = Object.entries({
      principal_name: this.of(principal),
      owner_name: this.of(owner),
      approver_name: this.of(approver),
    });
    return Object.fromEntries(names.flatMap(([key, name]) => (name ? [[key, name]] : [])));
  }

  of(principal: unknown): string | undefined {
    if (typeof principal !== 'string' || !(principal.startsWith(SIGNED_IN) || frontEndOf(principal))) return undefined;
    if (!this.#known.has(principal))
      this.#known.set(principal, readTextIfThere(join(this.#folder, sha256(principal))) ?? '');
    return this.#known.get(principal) || undefined;
  }
}
