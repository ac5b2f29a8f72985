import { createHash } from 'node:crypto';
import { PymcpError } from '../../base/errors.ts';
import { randomName } from '../../base/files.ts';
import { shorten } from '../../base/text.ts';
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

export async function beginSignIn(
  sso: SingleSignOn,
  redirect: string,
  page: string,
): Promise<{ url: string; attempt: Attempt }> {
  const { authorization_endpoint, scopes_supported } = await sso.issuer.metadata();
  const attempt = {
    state: randomName(16),
    nonce: randomName(16),
    verifier: randomName(32),
    page: /^[\w/.-]{0,200}$/.test(page) ? page : '',
  };
  const url = new URL(authorization_endpoint ?? '');
  const optional = ['profile', 'email', 'groups'].filter((scope) => scopes_supported.includes(scope));
  const parameters = {
    ...common(sso, redirect),
    response_type: 'code',
    scope: [...new Set(['openid', ...optional, ...sso.policy.scopes])].join(' '),
    state: attempt.state,
    nonce: attempt.nonce,
    code_challenge: createHash('sha256').update(attempt.verifier).digest('base64url'),
    code_challenge_method: 'S256',
  };
  for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
  return { url: url.href, attempt };
}

export async function finishSignIn(
  sso: SingleSignOn,
  redirect: string,
  attempt: Attempt | undefined,
  answer: URLSearchParams,
  secret: string | undefined,
): Promise<Visitor> {
  const refuse = (why: string): never => {
    throw new PymcpError('unauthorized', `Signing in failed: ${shorten(why, 200)}.`);
  };
  if (!attempt?.state || answer.get('state') !== attempt.state) return refuse('it was not begun in this browser');
  if ((answer.get('iss') ?? sso.policy.issuer) !== sso.policy.issuer) refuse('another provider answered');
  const code = answer.get('code') ?? refuse(`the provider said ${answer.get('error')}`);
  const client = sso.policy.client_id ?? '';
  const login = secret && Buffer.from([client, secret].map(encodeURIComponent).join(':')).toString('base64');
  const response = await sso.issuer.ask((await sso.issuer.metadata()).token_endpoint ?? '', {
    method: 'POST',
    headers: { 'content-type': 'application/x-www-form-urlencoded', ...(login && { authorization: `Basic ${login}` }) },
    body: new URLSearchParams({
      ...common(sso, redirect),
      grant_type: 'authorization_code',
      code,
      code_verifier: attempt.verifier,
    }).toString(),
  });
  const tokens = (await response.json()) as { id_token?: string; access_token?: string; error?: string };
  const identity = await sso.claimsOf(tokens.id_token ?? refuse(`the provider said ${tokens.error}`), client);
  if (identity.nonce !== attempt.nonce) refuse('the answer is for another attempt');
  // A token for this server names the person and their groups just as their agent's does.
  const claims = { ...identity, ...(await sso.claimsOf(tokens.access_token ?? '').catch(() => ({}))) };
  return visitorOf(sso.profileOf(claims), { name: displayName(claims) });
}

function common({ policy, resource }: SingleSignOn, redirect: string): Record<string, string> {
  return { client_id: policy.client_id ?? '', redirect_uri: redirect, ...(resource && { resource }) };
}
