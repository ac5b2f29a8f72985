import { ExpiringSecrets } from '../../base/expiring-secrets.ts';
import { weakMemo } from '../../base/weak-memo.ts';
import type { Core } from '../../core/core.ts';
import type { Visitor } from './visitor.ts';

export interface SignIn {
  principal: string;
  visitor: Visitor;
  /** Every request that is not a plain download has it in a header. */
  csrf: string;
  expires: number;
  /** For one by a token, which ends when that is revoked. */
  isStillGood?: () => boolean;
}

const KEPT_FOR_EACH = 20;
const LINK_MS = 10 * 60_000;

/** The console's cookies and one-time links. They are only in memory, so a restart signs everyone out. */
class SignIns {
  readonly cookies = new ExpiringSecrets<SignIn>(KEPT_FOR_EACH);
  readonly links = new ExpiringSecrets<Omit<SignIn, 'csrf'>>(KEPT_FOR_EACH);
  /** Where this server's console is, once it listens. */
  origin: string | undefined;

  /** The secret is in the fragment, which reaches no log. */
  linkFor(visitor: Visitor): string {
    const key = this.links.add({ principal: visitor.principal, visitor, expires: Date.now() + LINK_MS });
    return `${this.origin}/console#key=${key}`;
  }
}

export const signInsOf = weakMemo((_: Core) => new SignIns());
