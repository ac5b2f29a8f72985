import { generateKeyPairSync } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { importJWK, type JWK, SignJWT } from 'jose';
import Provider from 'oidc-provider';
import type { Page } from 'playwright-core';
import { randomName } from '../../src/base/files.ts';
import { listen } from './servers.ts';

const CONSOLE_CLIENT = 'pymcp-console';

function newKey(): JWK {
  return {
    ...generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' }),
    kid: randomName(4),
  };
}

/** A real OpenID provider on loopback. Its page asks only for a name. */
export class TestProvider {
  url = '';
  isDown = false;
  /** A path whose requests get no answer. */
  stallsAt: string | undefined;
  readonly groups: Record<string, string[]>;
  readonly #origin: string;
  #key = newKey();
  #provider!: Provider;

  /** `origin` is pymcp's. */
  private constructor(origin: string, groups: Record<string, string[]>) {
    this.#origin = origin;
    this.groups = groups;
  }

  static async start(origin: string, groups: Record<string, string[]> = {}): Promise<TestProvider> {
    const made = new TestProvider(origin, groups);
    made.url = (await listen((request, response) => void made.#answer(request, response), undefined, '127.0.0.1')).url;
    made.rotate();
    return made;
  }

  get policy() {
    return { issuer: this.url, audience: `${this.#origin}/mcp`, client_id: CONSOLE_CLIENT };
  }

  /** The old key is withdrawn at once. */
  rotate(): void {
    this.#key = newKey();
    this.#provider = new Provider(this.url, {
      jwks: { keys: [this.#key] },
      cookies: { keys: ['for-the-test'] },
      clients: [
        {
          client_id: CONSOLE_CLIENT,
          token_endpoint_auth_method: 'none',
          redirect_uris: [`${this.#origin}/console/callback`],
        },
      ],
      scopes: ['openid', 'offline_access', 'python'],
      claims: { openid: ['sub'], email: ['email'] },
      conformIdTokenClaims: false,
      ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
      findAccount: (_: unknown, sub: string) => ({
        accountId: sub,
        claims: () => ({ sub, email: `${sub}@corp.example` }),
      }),
      extraTokenClaims: (_: unknown, { accountId }: { accountId: string }) => ({ groups: this.groups[accountId] }),
      features: {
        devInteractions: { enabled: false },
        registration: { enabled: true },
        resourceIndicators: {
          getResourceServerInfo: (_: unknown, audience: string) => ({
            scope: 'python',
            audience,
            accessTokenFormat: 'jwt',
          }),
        },
      },
    });
  }

  /** A token as the provider would sign it, or with a fault. */
  async mint(sub: string, claims: object = {}, key = this.#key): Promise<string> {
    const usual = {
      iss: this.url,
      aud: this.policy.audience,
      exp: Date.now() / 1000 + 600,
      scope: 'python',
      groups: this.groups[sub],
    };
    return new SignJWT({ sub, ...usual, ...claims })
      .setProtectedHeader({ alg: 'RS256', kid: this.#key.kid })
      .sign(await importJWK(key, 'RS256'));
  }

  forge(sub: string): Promise<string> {
    return this.mint(sub, {}, newKey());
  }

  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { pathname, searchParams } = new URL(request.url ?? '', this.url);
    const accountId = searchParams.get('name');
    if (this.isDown) return void response.destroy();
    if (pathname === this.stallsAt) return;
    if (!pathname.startsWith('/interaction/')) return this.#provider.callback()(request, response);
    if (!accountId)
      return void response.writeHead(200, { 'content-type': 'text/html' }).end('<form><input name="name"></form>');
    const { params } = await this.#provider.interactionDetails(request, response);
    const grant = new this.#provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope ?? 'openid');
    grant.addResourceScope(params.resource, 'python');
    await this.#provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    });
  }
}

/** On the provider's page. */
export async function logIn(page: Page, name: string): Promise<void> {
  await page.locator('input[name=name]').fill(name);
  await page.keyboard.press('Enter');
}
