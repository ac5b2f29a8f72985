// @module-tag keycloak
// The recipe of docs/self-hosting.md, with a real Keycloak and a browser.
import type { Page } from 'playwright-core';
import { beforeAll, expect, test } from 'vitest';
import type { Fields } from '../support/agent.ts';
import { click, newPage, shows } from '../support/browser.ts';
import { bearer, connectTo, HttpServer, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';
import { startKeycloak } from '../support/keycloak.ts';
import { freePort } from '../support/servers.ts';

const SECRET = 'a secret-with_odd+signs/';
const PEOPLE = { ann: ['analysts'], bob: ['security'], eve: [] };
let [origin, issuer] = ['', ''];
let installation: Installation;

const mapper = (protocolMapper: string, config: Fields = {}) => ({
  name: protocolMapper,
  protocol: 'openid-connect',
  protocolMapper,
  config: { 'access.token.claim': 'true', ...config },
});
const scope = (name: string, ...protocolMappers: Fields[]) => ({ name, protocol: 'openid-connect', protocolMappers });

beforeAll(async () => {
  const port = await freePort();
  origin = `http://127.0.0.1:${port}`;
  const scopes = { defaultClientScopes: ['basic', 'profile'], optionalClientScopes: ['python'] };
  const realm = {
    realm: 'main',
    enabled: true,
    groups: [{ name: 'analysts' }, { name: 'security' }],
    users: Object.entries(PEOPLE).map(([username, groups]) => ({
      username,
      groups,
      enabled: true,
      email: `${username}@corp.example`,
      firstName: username,
      lastName: 'Test',
      credentials: [{ type: 'password', value: username }],
    })),
    clientScopes: [
      scope('basic', mapper('oidc-sub-mapper')),
      scope(
        'profile',
        mapper('oidc-usermodel-attribute-mapper', { 'user.attribute': 'username', 'claim.name': 'preferred_username' }),
      ),
      scope(
        'python',
        mapper('oidc-audience-mapper', { 'included.custom.audience': `${origin}/mcp`, 'id.token.claim': 'true' }),
        mapper('oidc-group-membership-mapper', { 'claim.name': 'groups', 'full.path': 'false' }),
      ),
      // The realm lists it, and refuses it to a client that lacks it.
      scope('groups'),
    ],
    clients: [
      { clientId: 'pymcp-console', secret: SECRET, redirectUris: [`${origin}/console/callback`], ...scopes },
      { clientId: 'agent', publicClient: true, directAccessGrantsEnabled: true, ...scopes },
    ],
  };
  issuer = await startKeycloak(realm);
  const client = { client_id: 'pymcp-console', client_secret_env: 'SECRET' };
  installation = new Installation(
    { PYMCP_TOKENS: tokensOf('ci'), SECRET },
    {
      preset: 'strict',
      oidc: {
        issuer,
        audience: `${origin}/mcp`,
        ...client,
        scopes: ['python'],
        allow_groups: ['analysts', 'security'],
      },
      groups: { security: { approver: true } },
      approvals: { by: 'console', second_person: true },
    },
  );
  await HttpServer.start(installation, { port });
});

async function tokensFor(username: string): Promise<Fields> {
  const form = { grant_type: 'password', client_id: 'agent', scope: 'openid python', username, password: username };
  return (
    await fetch(`${issuer}/protocol/openid-connect/token`, { method: 'POST', body: new URLSearchParams(form) })
  ).json();
}

/** Keycloak asks for the password of whoever it knows, and has a button for someone else. */
async function signIn(page: Page, name: string, isKnown = false): Promise<void> {
  await click(page, 'Sign in with your company');
  if (isKnown) await page.locator('#reset-login').click();
  await page.locator('#username').fill(name);
  await page.locator('#password').fill(name);
  await page.keyboard.press('Enter');
}

test('a second person is refused, changes account, sees who asks, allows it, and signs out', async () => {
  const agent = await connectTo(origin, (await tokensFor('ann')).access_token);
  const { job_id, text } = await agent.python('6 * 7');
  const page = await newPage();
  await page.goto(/http\S+/.exec(text)?.[0] ?? '');
  await signIn(page, 'eve');
  await shows(page, 'eve is in none of the groups');
  await signIn(page, 'bob', true);
  await click(page, 'Approvals 1');
  await click(page, 'execute_python');
  await shows(page, /Asked by ann oidc:[0-9a-f-]{36}/);
  await click(page, 'Allow');
  expect((await agent.call('get_job', { job_id, wait_secs: 200 })).result).toBe('42');
  await click(page, 'Sign out');
  await signIn(page, 'ann', true);
  await shows(page, 'Allowed by bob');
  expect(installation.audit()).toContainEqual(
    expect.objectContaining({ principal_name: 'ann', approver_name: 'bob', code: '6 * 7' }),
  );
});

test('its ID token is no access token, though it has the audience', async () => {
  const answer = await fetch(`${origin}/api/sessions`, { headers: bearer((await tokensFor('ann')).id_token) });
  expect([answer.status, await answer.text()]).toEqual([401, expect.stringContaining('an ID token')]);
});
