import { decodeProtectedHeader, errors, type JWTPayload } from 'jose';
import { PymcpError } from '../../base/errors.ts';
import { sha256, shorten } from '../../base/text.ts';
import { visible } from '../../core/approval/question.ts';
import type { Core } from '../../core/core.ts';
import { type OidcPolicy, SIGNED_IN } from '../../policy/people.ts';
import type { Profile } from '../../policy/profile.ts';
import { InsufficientScope, Refused } from '../http/refused.ts';
import { Issuer } from './issuer.ts';

export const METADATA_PATH = '/.well-known/oauth-protected-resource';

/** Entra's ids for applications. */
const GUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;

/** This server as an OAuth resource server. */
export class SingleSignOn {
  readonly policy: OidcPolicy;
  readonly issuer: Issuer;
  readonly #core: Core;

  constructor(core: Core, policy: OidcPolicy) {
    this.#core = core;
    this.policy = policy;
    this.issuer = new Issuer(core, policy);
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
      return (await this.issuer.verify(token, audience)).payload;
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
    if (this.#isIdToken(token, claims))
      throw new PymcpError(
        'unauthorized',
        'The token was refused: it is an ID token, and not an access token.',
        'Send the access token.',
      );
    const granted = [claims.scope, claims.scp]
      .flat()
      .flatMap((each) => (typeof each === 'string' ? each.split(' ') : []));
    // Entra is asked for URI/NAME, and grants NAME.
    const lacking = this.policy.scopes.find(
      (each) => !granted.includes(each) && !granted.includes(each.replace(/^\w+:\/\/.*\//, '')),
    );
    if (lacking)
      throw new InsufficientScope(this.#principalOf(claims), `The token lacks the scope ${lacking}.`, 'Sign in again.');
    return this.profileOf(claims);
  }

  profileOf(claims: JWTPayload): Profile {
    const [principal, { groups_claim, allow_groups }] = [this.#principalOf(claims), this.policy];
    const who = displayName(claims) ?? principal;
    const listed =
      claims[groups_claim] ??
      groups_claim.split('.').reduce<unknown>((value, key) => (value as JWTPayload | undefined)?.[key], claims);
    const isElsewhere =
      Object.hasOwn(Object(claims._claim_names), groups_claim) || (groups_claim === 'groups' && claims.hasgroups);
    // A group can also make the policy stricter, so going on without them would not do.
    if (listed === undefined && isElsewhere && (allow_groups || Object.keys(this.#core.settings.groups).length > 0))
      throw new Refused(
        principal,
        `${who} is in too many groups, so the provider has left them out of the token.`,
        'Ask the operator to use app roles with `oidc.groups_claim: roles`, or to send only the groups that are assigned to the application.',
      );
    const groups = [listed].flat().filter((each) => typeof each === 'string');
    if (allow_groups?.every((each) => !groups.includes(each)))
      throw new Refused(principal, `${who} is in none of the groups that may use this server.`);
    return this.#core.profiles.signedIn(principal, groups);
  }

  /** Where the audience is the id of a client, that client's ID tokens have it too, and only their claims tell them apart. */
  #isIdToken(token: string, { typ, token_use, nonce, at_hash, scope, scp, roles, azp, appid }: JWTPayload): boolean {
    if (typ === 'ID' || token_use === 'id') return true;
    if (scope || scp || /(^|\/)at\+jwt$/i.test(decodeProtectedHeader(token).typ ?? '')) return false;
    const { audience, client_id } = this.policy;
    const isOfProgram = roles !== undefined && (azp ?? appid) !== undefined;
    return (nonce ?? at_hash) !== undefined || ((audience === client_id || GUID.test(audience)) && !isOfProgram);
  }

  #principalOf(claims: JWTPayload): string {
    const { name_claim } = this.policy;
    const name = claims[name_claim];
    if (typeof name !== 'string' || name === '' || (name_claim === 'email' && claims.email_verified === false))
      throw new PymcpError(
        'unauthorized',
        `The token has no valid \`${name_claim}\`.`,
        'Ask the operator to check `oidc.name_claim`.',
      );
    const principal = SIGNED_IN + (/^[\w.@|:+=-]{1,90}$/.test(name) ? name : `~${sha256(name)}`);
    this.#core.names.remember(principal, displayName(claims));
    return principal;
  }
}

/** For people to read. Its owner may have chosen it, so it decides nothing. */
export function displayName({ preferred_username, email, name }: JWTPayload): string | undefined {
  const found = [preferred_username, email, name].find((each) => typeof each === 'string');
  return found && visible(shorten(found, 100)).replaceAll('\n', ' ');
}
