import { setTimeout as sleep } from 'node:timers/promises';
import { createLocalJWKSet, errors, type JSONWebKeySet, type JWTPayload, jwtVerify, type JWTVerifyGetKey } from 'jose';
import { z } from 'zod';
import { messageOf, PymcpError } from '../../base/errors.ts';
import type { Core } from '../../core/core.ts';

const metadataSchema = z.object({
  issuer: z.string(),
  jwks_uri: z.url(),
  authorization_endpoint: z.url().optional(),
  token_endpoint: z.url().optional(),
  scopes_supported: z.array(z.string()).default([]),
});

export type Metadata = z.output<typeof metadataSchema>;

interface Published {
  metadata: Metadata;
  keys: JWTVerifyGetKey;
  at: number;
}

const ASK_MS = 5000;
/** Anyone can name an unknown key, so the provider is asked no more often. */
const COOLDOWN_MS = 1000;
/** A key that the provider has withdrawn works no longer than the first, or while the provider is down, the second. */
const [FRESH_MS, STALE_MS] = [5 * 60_000, 6 * 3600_000];
const CLOCK_SECS = 5;

/** The sign-in provider: what it publishes, and whether a token is its own. */
export class Issuer {
  readonly #core: Core;
  readonly #name: string;
  #published: Published | undefined;
  #asking: Promise<void> | undefined;
  #asked = 0;
  #failure: string | undefined;

  constructor(core: Core, name: string) {
    this.#core = core;
    this.#name = name;
  }

  async metadata(): Promise<Metadata> {
    return (await this.#known()).metadata;
  }

  /** Throws jose's error for a token that is not good. */
  async verify(token: string, audience: string): Promise<JWTPayload> {
    const options = { issuer: this.#name, audience, requiredClaims: ['exp'], clockTolerance: CLOCK_SECS };
    const key: JWTVerifyGetKey = async (...wanted) => (await this.#known()).keys(...wanted);
    try {
      return (await jwtVerify(token, key, options)).payload;
    } catch (error) {
      // A new key can also have the name of an old one, or none.
      if (!(error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWSSignatureVerificationFailed))
        throw error;
      await this.#refresh();
      if (this.#failure && error instanceof errors.JWKSNoMatchingKey) throw this.#unavailable();
      return (await jwtVerify(token, key, options)).payload;
    }
  }

  async ask(url: string, init?: RequestInit): Promise<Response> {
    return this.#core.fetch(url, { ...init, redirect: 'error', signal: AbortSignal.timeout(ASK_MS) });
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
      "The sign-in provider's keys cannot be had now. The server's log says why.",
    );
  }

  #refresh(): Promise<void> {
    this.#asking ??= sleep(Math.max(0, this.#asked + COOLDOWN_MS - Date.now()))
      .then(() => this.#load())
      .then(
        () => void (this.#failure = undefined),
        (error: Error) => {
          const reason = messageOf(error.cause ?? error);
          if (reason !== this.#failure)
            this.#core.log.error('The sign-in provider cannot be asked for its keys.', { reason });
          this.#failure = reason;
        },
      )
      .finally(() => ([this.#asking, this.#asked] = [undefined, Date.now()]));
    return this.#asking;
  }

  async #load(): Promise<void> {
    const json = async (url: string): Promise<unknown> => {
      const answer = await this.ask(url);
      if (answer.ok) return answer.json();
      await answer.body?.cancel();
      throw new Error(`${url} answered ${answer.status}`);
    };
    const metadata = metadataSchema.parse(
      await json(`${this.#name.replace(/\/$/, '')}/.well-known/openid-configuration`),
    );
    if (metadata.issuer !== this.#name)
      throw new Error(`it calls itself ${metadata.issuer}; set \`oidc.issuer\` to exactly that`);
    this.#published = {
      metadata,
      keys: createLocalJWKSet((await json(metadata.jwks_uri)) as JSONWebKeySet),
      at: Date.now(),
    };
  }
}
