// @module-tag slow
import { type OAuthClientProvider, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { beforeAll, expect, test } from 'vitest';
import { Agent, type Fields } from '../support/agent.ts';
import { newPage } from '../support/browser.ts';
import { bearer, connectTo, HttpServer, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';
import { logIn, TestProvider } from '../support/provider.ts';
import { freePort, listen } from '../support/servers.ts';

let provider: TestProvider;
let server: HttpServer;
let installation: Installation;

beforeAll(async () => {
  const port = await freePort();
  provider = await TestProvider.start(`http://127.0.0.1:${port}`, {
    ann: ['staff', 'data', 'small'],
    bob: ['staff', 'platform'],
    eve: [],
  });
  installation = new Installation(
    { PYMCP_TOKENS: tokensOf('ann'), REAL: 'real-key-0123' },
    {
      oidc: { ...provider.policy, scopes: ['python'], allow_groups: ['staff'] },
      secrets: { KEY: { from_env: 'REAL', hosts: ['api.corp.invalid'] } },
      groups: {
        data: { secrets: ['KEY'], limits: { memory_mb: 700 } },
        small: { limits: { memory_mb: 600 } },
        platform: { operator: true },
      },
    },
  );
  server = await HttpServer.start(installation, { port });
});

const sessionsFor = (token: string) => fetch(`${server.origin}/api/sessions`, { headers: bearer(token) });

test('the official client is given only the URL, and gets the limits and secrets of its groups', {
  tags: 'smoke',
}, async () => {
  const [kept, page] = [{} as Fields, await newPage()];
  const callback = await listen(
    ({ url = '' }, response) => ((kept.answer ??= new URL(url, callback.url).searchParams), response.end()),
    undefined,
    '127.0.0.1',
  );
  const authProvider: OAuthClientProvider = {
    redirectUrl: callback.url,
    clientMetadata: { redirect_uris: [callback.url], token_endpoint_auth_method: 'none' },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
    redirectToAuthorization: (url) => page.goto(url.href).then(() => logIn(page, 'ann')),
  };
  const transport = () => new StreamableHTTPClientTransport(new URL('/mcp', server.origin), { authProvider });
  await expect(Agent.over(transport(), {})).rejects.toThrow();
  await expect.poll(() => kept.answer?.toString()).toContain('code=');
  await transport().finishAuth(kept.answer);
  const ann = await Agent.over(transport(), {});
  expect(await ann.value("import os; open('mine', 'w').close(); os.environ['KEY']")).toContain('placeholder');
  expect((await ann.must('inspect_session')).limits.memory_mb).toBe(700);
});

test('a fixed token of the same name is someone else, and an operator by group sees both', {
  tags: ['smoke', 'promise-21'],
}, async () => {
  expect(await (await server.connect('ann')).value("import os; [os.listdir(), os.environ.get('KEY')]")).toEqual([
    [],
    null,
  ]);
  const owners = async (token: string) =>
    ((await (await sessionsFor(token)).json()) as Fields).sessions.map(({ owner }: Fields) => owner).sort();
  expect([await owners(await provider.mint('bob')), await owners(await provider.mint('ann'))]).toEqual([
    ['ann', 'oidc:ann'],
    ['oidc:ann'],
  ]);
});

test('leaving a group takes its secret from a running session', async () => {
  const ann = await connectTo(server.origin, await provider.mint('ann', { groups: ['staff'] }));
  expect(await ann.value("import os; [os.listdir(), os.environ.get('KEY')]")).toEqual([['mine'], null]);
});

test('a token that is forged, expired, or for another issuer, audience, scope or group is refused', {
  tags: ['smoke', 'promise-21'],
}, async () => {
  const good = await provider.mint('ann');
  const faulty = [
    await provider.forge('ann'),
    `${btoa('{"alg":"none"}').replace(/=/g, '')}.${good.split('.')[1]}.`,
    ...(await Promise.all(
      [{ exp: 1 }, { exp: undefined }, { iss: 'https://other.example' }, { aud: 'other' }, { sub: '' }].map((claims) =>
        provider.mint('ann', claims),
      ),
    )),
  ];
  for (const token of faulty) {
    const { status, headers } = await sessionsFor(token);
    expect([status, headers.get('www-authenticate')]).toEqual([
      401,
      expect.stringMatching(/invalid_token.*resource_metadata="http/),
    ]);
  }
  const narrow = await sessionsFor(await provider.mint('ann', { scope: 'other' }));
  expect([narrow.status, narrow.headers.get('www-authenticate')]).toEqual([
    403,
    expect.stringMatching(/insufficient_scope.*scope="python"/),
  ]);
  expect((await sessionsFor(await provider.mint('eve'))).status).toBe(403);
  expect(JSON.stringify([installation.audit(), server.stderr])).not.toContain(good.split('.')[1]);
});

test("where the audience is the client's ID, an ID token is no access token, and too many groups are named as the cause", async () => {
  const id = '11111111-2222-3333-4444-555555555555';
  const policy = { oidc: { ...provider.policy, audience: id, client_id: id }, groups: { data: { operator: true } } };
  const { origin } = await HttpServer.start(new Installation({ PYMCP_TOKENS: tokensOf('ci') }, policy));
  const answerTo = async (claims: Fields) => {
    const token = await provider.mint('ann', { aud: id, scope: undefined, ...claims });
    const answer = await fetch(`${origin}/api/sessions`, { headers: bearer(token) });
    return answer.ok || ((await answer.json()) as Fields).error.message;
  };
  for (const claims of [{}, { nonce: 'n' }, { roles: ['a'] }]) expect(await answerTo(claims)).toContain('an ID token');
  for (const claims of [{ scp: 'python' }, { roles: ['a'], azp: 'program' }]) expect(await answerTo(claims)).toBe(true);
  expect(await answerTo({ scp: 'python', groups: undefined, _claim_names: { groups: 'src1' } })).toContain(
    'too many groups',
  );
});

test('it rides out a provider that is down, and follows a new key', async () => {
  const old = await provider.mint('ann');
  provider.isDown = true;
  provider.rotate();
  const fresh = await provider.mint('ann');
  expect([(await sessionsFor(fresh)).status, (await sessionsFor(old)).status]).toEqual([503, 200]);
  provider.isDown = false;
  expect([(await sessionsFor(fresh)).status, (await sessionsFor(old)).status]).toEqual([200, 401]);
});
