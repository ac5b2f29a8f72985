import { randomName } from '../../base/files.ts';
import { sha256 } from '../../base/text.ts';
import type { Core } from '../../core/core.ts';
import type { Visitor } from './visitor.ts';

export interface SignIn {
  visitor: Visitor;
  /** Every request that is not a plain download has it in a header. */
  csrf: string;
  expires: number;
  /** For one by a token, which ends when that is revoked. */
  isStillGood?: () => boolean;
}

const KEPT_FOR_EACH = 20;
const LINK_MS = 10 * 60_000;

/** Things that a secret gives, for a time. */
class Secrets<T extends { visitor: Visitor; expires: number }> {
  readonly #byHash = new Map<string, T>();

  add(value: T): string {
    const own = [...this.#byHash].filter(([, { visitor }]) => visitor.principal === value.visitor.principal);
    const expired = [...this.#byHash].filter(([, { expires }]) => expires < Date.now());
    for (const [hash] of [...expired, ...own.slice(0, 1 - KEPT_FOR_EACH)]) this.#byHash.delete(hash);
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
    this.#byHash.delete(sha256(secret));
    return found;
  }
}

/** The console's cookies and one-time links. They are only in memory, so a restart signs everyone out. */
export class SignIns {
  readonly cookies = new Secrets<SignIn>();
  readonly links = new Secrets<{ visitor: Visitor; expires: number }>();
  /** Where this server's console is, once it listens. */
  origin: string | undefined;

  /** The secret is in the fragment, which reaches no log. */
  linkFor(visitor: Visitor): string {
    return `${this.origin}/console#key=${this.links.add({ visitor, expires: Date.now() + LINK_MS })}`;
  }
}

const byCore = new WeakMap<Core, SignIns>();

export function signInsOf(core: Core): SignIns {
  const signIns = byCore.get(core) ?? new SignIns();
  byCore.set(core, signIns);
  return signIns;
}
