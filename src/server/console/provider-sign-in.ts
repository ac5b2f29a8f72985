import * as client from 'openid-client';
import { hasCode, messageOf, PymcpError } from '../../base/errors.ts';
import { shorten } from '../../base/text.ts';
import { ASK_SECS } from '../oidc/issuer.ts';
import { displayName, type SingleSignOn } from '../oidc/single-sign-on.ts';
import { type Visitor, visitorOf } from './visitor.ts';

// OpenID Connect's code flow, with PKCE. What the second half needs waits in the browser's own cookie.

export interface Attempt {
  state: string;
  nonce: string;
  verifier: string;
  /** The console's page to go back to. */
  page: string;
}

/** With `again`, the provider asks who it is, though it still knows the browser. */
export async function beginSignIn(
  sso: SingleSignOn,
  redirect: string,
  { page, anew }: { page: string; anew: boolean },
): Promise<{ url: string; attempt: Attempt }> {
  const [configuration, { scopes, console_scopes }] = [await sso.issuer.configuration(), sso.policy];
  const [state, nonce, verifier] = [client.randomState(), client.randomNonce(), client.randomPKCECodeVerifier()];
  // Keycloak lists every scope of its realm, and refuses one that the client lacks. So only the usual two go unbidden.
  const offered = ['profile', 'email'].filter((scope) =>
    configuration.serverMetadata().scopes_supported?.includes(scope),
  );
  const url = client.buildAuthorizationUrl(configuration, {
    ...resourceOf(sso),
    ...(anew && { prompt: 'login' }),
    redirect_uri: redirect,
    scope: [...new Set(['openid', ...(console_scopes ?? offered), ...scopes])].join(' '),
    state,
    nonce,
    code_challenge: await client.calculatePKCECodeChallenge(verifier),
    code_challenge_method: 'S256',
  });
  return { url: url.href, attempt: { state, nonce, verifier, page: /^[!-~]{0,600}$/.test(page) ? page : '' } };
}

/** `answer` is the address to which the provider has sent the browser back. */
export async function finishSignIn(sso: SingleSignOn, answer: URL, attempt: Partial<Attempt>): Promise<Visitor> {
  const { state, nonce, verifier } = attempt;
  if (!state) throw refusal('it was not begun in this browser, or was begun too long ago');
  const checks = { expectedState: state, expectedNonce: nonce, pkceCodeVerifier: verifier, idTokenExpected: true };
  const tokens = await client
    .authorizationCodeGrant(await sso.issuer.configuration(), answer, checks, resourceOf(sso))
    .catch((error: unknown) => Promise.reject(refusal(causeOf(error))));
  const identity = await sso.claimsOf(tokens.id_token ?? '', sso.policy.client_id);
  // A token for this server names the person and their groups just as their agent's does.
  const claims = { ...identity, ...(await sso.claimsOf(tokens.access_token).catch(() => ({}))) };
  return visitorOf(sso.profileOf(claims), { name: displayName(claims) });
}

function resourceOf({ resource }: SingleSignOn): Record<string, string> {
  return resource ? { resource } : {};
}

function causeOf(error: unknown): string {
  if (hasCode(error, 'OAUTH_TIMEOUT'))
    return `the provider did not answer within ${ASK_SECS} seconds. Try again in a moment`;
  if (error instanceof TypeError) return 'the provider cannot be reached. Try again in a moment';
  if (error instanceof client.WWWAuthenticateChallengeError)
    return "the provider refused the console's client ID or secret";
  if (!(error instanceof client.AuthorizationResponseError || error instanceof client.ResponseBodyError))
    return `the provider's answer is not valid (${messageOf((error as Error).cause instanceof Error ? (error as Error).cause : error)})`;
  const said = `the provider said ${error.error}${error.error_description ? ` (${error.error_description})` : ''}`;
  return error.error === 'invalid_scope'
    ? `${said}. The operator has to give the console's client those scopes, or set \`oidc.console_scopes\``
    : said;
}

function refusal(why: string): PymcpError {
  return new PymcpError('unauthorized', `Signing in failed: ${shorten(why, 400)}.`);
}
