import { setTimeout as sleep } from 'node:timers/promises';
import * as jose from 'jose';
import * as client from 'openid-client';
import { messageOf, PymcpError } from '../../base/errors.ts';
import type { Core } from '../../core/core.ts';
import type { OidcPolicy } from '../../policy/people.ts';

interface Published {
  configuration: client.Configuration;
  keys: ReturnType<typeof jose.createRemoteJWKSet>;
  at: number;
}

export const ASK_SECS = 5;
/** Anyone can name an unknown key, so the provider is asked no more often. */
const COOLDOWN_MS = 1000;
/** A key that the provider has withdrawn works no longer than the first, or while the provider is down, the second. */
const [FRESH_MS, STALE_MS] = [5 * 60_000, 6 * 3600_000];
const CLOCK_SECS = 5;

/**
 * The sign-in provider: what it publishes, and whether a token is its own. jose keeps the keys. When they are read again is
 * decided here, since jose would drop them while the provider is down.
 */
export class Issuer {
  readonly #core: Core;
  readonly #policy: OidcPolicy;
  #published: Published | undefined;
  #asking: Promise<void> | undefined;
  #asked = 0;
  #failure: string | undefined;

  constructor(core: Core, policy: OidcPolicy) {
    this.#core = core;
    this.#policy = policy;
  }

  /** For the console, as a client of the provider. */
  async configuration(): Promise<client.Configuration> {
    return (await this.#known()).configuration;
  }

  /** Throws jose's error for a token that is not good. */
  async verify(token: string, audience: string): Promise<jose.JWTVerifyResult> {
    const options = { issuer: this.#policy.issuer, audience, requiredClaims: ['exp'], clockTolerance: CLOCK_SECS };
    const key: jose.JWTVerifyGetKey = async (...wanted) => (await this.#known()).keys(...wanted);
    try {
      return await jose.jwtVerify(token, key, options);
    } catch (error) {
      const isUnknown = error instanceof jose.errors.JWKSNoMatchingKey;
      // A new key can also have the name of an old one, or none.
      if (!isUnknown && !(error instanceof jose.errors.JWSSignatureVerificationFailed)) throw error;
      await this.#refresh();
      if (this.#failure && isUnknown) throw this.#unavailable();
      return jose.jwtVerify(token, key, options);
    }
  }

  async #known(): Promise<Published> {
    const age = (): number => Date.now() - (this.#published?.at ?? 0);
    // While it is known to be down, no call waits for it.
    if (age() > FRESH_MS) await (this.#failure && age() < STALE_MS ? void this.#refresh() : this.#refresh());
    if (!this.#published || age() > STALE_MS) throw this.#unavailable();
    return this.#published;
  }

  #unavailable(): PymcpError {
    return new PymcpError(
      'issuer_unavailable',
      "The sign-in provider cannot be reached now. Try again in a moment. The server's log says why.",
    );
  }

  #refresh(): Promise<void> {
    this.#asking ??= sleep(Math.max(0, this.#asked + COOLDOWN_MS - Date.now()))
      .then(() => this.#load())
      .then(
        () => void (this.#failure = undefined),
        (error: Error) => {
          const reason = [error, error.cause]
            .filter((each) => each instanceof Error)
            .map(messageOf)
            .join(': ');
          if (reason !== this.#failure)
            this.#core.log.error('The sign-in provider cannot be asked for its keys.', { reason });
          this.#failure = reason;
        },
      )
      .finally(() => ([this.#asking, this.#asked] = [undefined, Date.now()]));
    return this.#asking;
  }

  async #load(): Promise<void> {
    const { issuer, client_id = 'pymcp', client_secret_env = '' } = this.#policy;
    const [secret, fetch] = [this.#core.settings.env[client_secret_env], this.#core.fetch];
    // With this whole address, the library leaves it to us to say how the provider's name differs.
    const address = new URL(`${issuer.replace(/\/$/, '')}/.well-known/openid-configuration`);
    const login: client.ClientAuth = (server, ...rest) => {
      const methods = server.token_endpoint_auth_methods_supported ?? ['client_secret_basic'];
      const method = !secret
        ? client.None
        : methods.includes('client_secret_basic')
          ? client.ClientSecretBasic
          : client.ClientSecretPost;
      method(secret)(server, ...rest);
    };
    const configuration = await client.discovery(address, client_id, { [client.clockTolerance]: CLOCK_SECS }, login, {
      [client.customFetch]: fetch as client.CustomFetch,
      timeout: ASK_SECS,
      // The policy takes plain HTTP only for loopback.
      execute: address.protocol === 'http:' ? [client.allowInsecureRequests] : [],
    });
    const { issuer: named, jwks_uri = '' } = configuration.serverMetadata();
    if (named !== issuer) throw new Error(`it calls itself ${named}; set \`oidc.issuer\` to exactly that`);
    const never = { cacheMaxAge: Infinity, cooldownDuration: Infinity };
    const keys = jose.createRemoteJWKSet(new URL(jwks_uri), {
      ...never,
      timeoutDuration: ASK_SECS * 1000,
      [jose.customFetch]: fetch,
    });
    await keys.reload();
    this.#published = { configuration, keys, at: Date.now() };
  }
}
