import type { IncomingMessage } from 'node:http';
import type { Core } from '../../core/core.ts';
import { frontEndOf, SIGNED_IN } from '../../policy/people.ts';
import type { Profile } from '../../policy/profile.ts';
import type { SingleSignOn } from '../oidc/single-sign-on.ts';
import { bearerOf, type Tokens } from './tokens.ts';

/** Who may call. */
export interface Authenticator {
  /** It may throw, to say why not. */
  profileOf(request: IncomingMessage): Promise<Profile | undefined>;
  /** Whether a principal's links are still good. */
  has(principal: string): boolean;
  /** `WWW-Authenticate`, for a refusal. */
  challenge?: SingleSignOn['challenge'];
}

/** A fixed token, or else one of the provider's. */
export function authenticatorOf(core: Core, tokens: Tokens, sso?: SingleSignOn): Authenticator {
  return {
    async profileOf(request) {
      const [principal, token] = [tokens.principalOf(request), bearerOf(request.headers.authorization)];
      if (principal !== undefined) return core.profile(principal);
      return token?.split('.').length === 3 ? sso?.profileOfToken(token) : undefined;
    },
    has: (principal) => principal.startsWith(SIGNED_IN) || tokens.has(frontEndOf(principal) ?? principal),
    challenge: sso?.challenge.bind(sso),
  };
}
