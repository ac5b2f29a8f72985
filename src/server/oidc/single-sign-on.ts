import { errors, type JWTPayload } from 'jose';
import { PymcpError } from '../../base/errors.ts';
import { sha256, shorten } from '../../base/text.ts';
import type { Core } from '../../core/core.ts';
import { type OidcPolicy, SIGNED_IN } from '../../policy/people.ts';
import type { Profile } from '../../policy/profile.ts';
import { Issuer } from './issuer.ts';

export const METADATA_PATH = '/.well-known/oauth-protected-resource';

/** A token that is good, but was not asked for with the scopes that are needed. */
class InsufficientScope extends PymcpError {
  override name = 'InsufficientScope';
}

/** This server as an OAuth resource server. */
export class SingleSignOn {
  readonly policy: OidcPolicy;
  readonly issuer: Issuer;
  readonly #core: Core;

  constructor(core: Core, policy: OidcPolicy) {
    this.#core = core;
    this.policy = policy;
    this.issuer = new Issuer(core, policy.issuer);
  }

  /** RFC 9728. `origin` is where the client reaches this server. */
  metadata(origin: string): object {
    const { issuer, scopes } = this.policy;
    return {
      resource: this.resource ?? `${origin}/mcp`,
      resource_name: 'pymcp',
      authorization_servers: [issuer],
      scopes_supported: scopes.length > 0 ? scopes : undefined,
      bearer_methods_supported: ['header'],
    };
  }

  /** The audience, unless that is only a name. */
  get resource(): string | undefined {
    return /^https?:\/\//i.test(this.policy.audience) ? this.policy.audience : undefined;
  }

  /** For `WWW-Authenticate`. */
  challenge(origin: string, error?: 'invalid_token' | 'insufficient_scope'): string {
    const parameters = {
      realm: 'pymcp',
      error,
      resource_metadata: `${origin}${METADATA_PATH}/mcp`,
      scope: this.policy.scopes.join(' '),
    };
    return `Bearer ${Object.entries(parameters)
      .flatMap(([name, value]) => (value ? `${name}="${value}"` : []))
      .join(', ')}`;
  }

  async claimsOf(token: string, audience = this.policy.audience): Promise<JWTPayload> {
    try {
      return await this.issuer.verify(token, audience);
    } catch (error) {
      if (error instanceof PymcpError) throw error;
      const why =
        error instanceof errors.JWTClaimValidationFailed
          ? `its \`${error.claim}\` is wrong`
          : error instanceof errors.JWTExpired
            ? 'it has expired'
            : 'it is not signed by the provider';
      throw new PymcpError('unauthorized', `The token was refused: ${why}.`, 'Sign in again.');
    }
  }

  async profileOfToken(token: string): Promise<Profile> {
    const claims = await this.claimsOf(token);
    const granted = [claims.scope, claims.scp]
      .flat()
      .flatMap((each) => (typeof each === 'string' ? each.split(' ') : []));
    // Entra is asked for URI/NAME, and grants NAME.
    const lacking = this.policy.scopes.find(
      (each) => !granted.includes(each) && !granted.includes(each.replace(/^\w+:\/\/.*\//, '')),
    );
    if (lacking) throw new InsufficientScope('forbidden', `The token lacks the scope ${lacking}.`, 'Sign in again.');
    return this.profileOf(claims);
  }

  profileOf(claims: JWTPayload): Profile {
    const { name_claim, groups_claim, allow_groups } = this.policy;
    const name = claims[name_claim];
    if (typeof name !== 'string' || name === '' || (name_claim === 'email' && claims.email_verified === false))
      throw new PymcpError(
        'unauthorized',
        `The token has no good \`${name_claim}\`.`,
        'Ask the operator to check `oidc.name_claim`.',
      );
    const listed =
      claims[groups_claim] ??
      groups_claim.split('.').reduce<unknown>((value, key) => (value as JWTPayload | undefined)?.[key], claims);
    const groups = [listed].flat().filter((each) => typeof each === 'string');
    if (allow_groups?.every((each) => !groups.includes(each)))
      throw new PymcpError('forbidden', 'This person is in none of the groups that may use this server.');
    return this.#core.signedIn(SIGNED_IN + (/^[\w.@|:+=-]{1,90}$/.test(name) ? name : `~${sha256(name)}`), groups);
  }
}

/** For people to read. Its owner may have chosen it, so it decides nothing. */
export function displayName({ preferred_username, email, name }: JWTPayload): string | undefined {
  const found = [preferred_username, email, name].find((each) => typeof each === 'string');
  return found && shorten(found, 100);
}
