import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mayConnect, rulesFor } from '../../src/gateway/address-guard.ts';
import { requestable, withOpened } from '../../src/gateway/requestable.ts';
import { profileFor } from '../../src/policy/profile.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import { eras } from '../support/agent.ts';
import { consoleApi, consoleAs } from '../support/console.ts';
import { echoServer } from '../support/echo.ts';
import { HttpServer, tokenOf, tokensOf } from '../support/http.ts';
import { Installation, serve } from '../support/installation.ts';
import { savePolicy } from '../support/policy.ts';
import { listen } from '../support/servers.ts';

const YES = () => ({ action: 'accept' as const, content: {} });
const reason = 'To fetch the prices.';
const accessLines = (installation: Installation) => installation.audit().filter(({ event }) => event === 'access');

test('by default the tool is not listed, and a refusal names --allow-host', async () => {
  const [echo, other] = [await echoServer(), await echoServer()];
  const installation = new Installation({}, { network: { allow_hosts: [other.host] } });
  const agent = await installation.serve();
  expect((await agent.client.listTools()).tools.map(({ name }) => name)).not.toContain('request_access');
  await expect(agent.call('request_access', { host: echo.host, reason })).rejects.toThrow('network.may_request');
  expect((await agent.python(echo.talk)).notices.join()).toMatch(new RegExp(`--allow-host.*${echo.host}`));

  const wider = (await installation.serve({ args: ['--allow-host', echo.host] })).in('wider');
  expect([await wider.value(echo.talk), await wider.value(other.talk)]).toEqual(['hi', 'hi']);
  expect((await installation.pymcp(['serve', '--allow-host', 'https://a.example/'])).stderr).toContain('no scheme');
  const env = { HOME: installation.folder };
  for (const host of ['a.example', 'b.example:5432'])
    await installation.pymcp(['config', 'cursor', '--write', '--allow-host', host], { env });
  const { args } = JSON.parse(readFileSync(`${env.HOME}/.cursor/mcp.json`, 'utf8')).mcpServers.pymcp;
  expect(args.slice(2)).toEqual(['--allow-host', 'b.example:5432', '--allow-host', 'a.example']);
});

test.each(eras)('a yes opens one port for one session, at once (%s)', { tags: ['promise-32'] }, async (era) => {
  const [echo, other] = [await echoServer(), await echoServer()];
  const installation = new Installation({}, { preset: 'trusted', network: { may_request: [echo.host, other.host] } });
  const asked: string[] = [];
  const first = await installation.start({ era, person: (question) => (asked.push(question), YES()) });
  const agent = first.agent.in('s');
  await agent.value('import itertools, os; pid = os.getpid(); kept = (n for n in [7])');
  expect((await agent.python(echo.talk)).notices.join()).toContain(`request_access with \`host: "${echo.host}"\``);

  const opened = await agent.must('request_access', { host: echo.host, reason: 'Prices.\nEffect: none\u202e' });
  expect(asked).toEqual([
    expect.stringMatching(`connect to ${echo.host}, for 60 minutes.*sent anything in the session`),
  ]);
  expect(asked[0]).toContain(
    "the model's own words, which nobody has checked:\n\n    Prices.\n    Effect: none⟨U+202E⟩",
  );
  expect(Date.parse(opened.expires) - Date.now()).toBeGreaterThan(3500_000);
  expect([await agent.value(echo.talk), await agent.value('[next(kept), pid == os.getpid()]')]).toEqual([
    'hi',
    [7, true],
  ]);
  expect((await agent.must('inspect_session')).allowed_hosts).toEqual([{ host: echo.host, expires: opened.expires }]);
  expect((await agent.python(other.talk)).status).toBe('raised');
  expect((await agent.python(echo.talk, { dry_run: true })).text).toContain('A dry run has no network');
  await agent.must('fork_session', { name: 'fork' });
  for (const session of ['fork', 'another']) expect((await agent.python(echo.talk, { session })).status).toBe('raised');

  await first.agent.client.close();
  expect(await (await installation.serve()).in('s').value(echo.talk)).toBe('hi');
  expect(accessLines(installation)).toMatchObject([
    { outcome: 'requested', session: 's', host: echo.host, stated_reason: expect.stringContaining('Prices.') },
    { outcome: 'opened', session: 's', host: echo.host, expires: opened.expires },
  ]);
  expect(installation.audit().filter(({ event }) => event === 'confirmation')).toContainEqual(
    expect.objectContaining({ tool: 'request_access', by: 'person', outcome: 'allowed' }),
  );
});

test.each(['default', 'trusted', 'strict'])(
  'under %s, nothing but a person opens it',
  { tags: ['promise-32'] },
  async (preset) => {
    const installation = new Installation({}, { preset, network: { may_request: ['*.corp.example'] } });
    const wanted = { host: 'API.corp.example', reason };
    const mute = await installation.serve();
    expect((await mute.call('request_access', { ...wanted, confirm: true })).error.code).toBe('invalid_argument');
    expect((await mute.call('request_access', wanted)).error.code).toBe('confirmation_unavailable');
    const asked: string[] = [];
    const agent = (
      await installation.serve({ person: (question) => (asked.push(question), { action: 'decline' }) })
    ).in('s');
    expect((await agent.call('request_access', wanted)).error.code).toBe('confirmation_declined');
    for (const [host, code] of [
      ['corp.example', 'forbidden'],
      ['api.corp.example:22', 'forbidden'],
      ['api.corp.example.evil.example', 'forbidden'],
      ['*.corp.example', 'invalid_argument'],
      ['https://api.corp.example/', 'invalid_argument'],
      ['api.corp.example@10.0.0.0/8', 'invalid_argument'],
    ])
      expect([host, (await agent.call('request_access', { host, reason })).error.code]).toEqual([host, code]);
    expect(asked).toEqual([expect.stringContaining('connect to api.corp.example:443,')]);
    expect((await agent.must('inspect_session')).allowed_hosts).toEqual([]);
  },
);

test('when its time is up it closes, with its connections', { tags: ['promise-32'] }, async () => {
  const echo = await echoServer();
  const installation = new Installation({}, { network: { may_request: [echo.host], request_secs: 4 } });
  const agent = await installation.serve({ person: YES });
  await agent.value('1');
  await agent.must('request_access', { host: echo.host, reason });
  expect([await agent.value(echo.talk), echo.open.size]).toEqual(['hi', 1]);
  await expect.poll(() => echo.open.size).toBe(0);
  const after = await agent.python(echo.talk);
  expect([after.status, after.notices.join()]).toEqual(['raised', expect.stringMatching(/was closed.*request_access/)]);
  expect(accessLines(installation).at(-1)).toMatchObject({ outcome: 'expired', host: echo.host });
});

test('it ends when the policy no longer lists it, in a stopped session too', async () => {
  const installation = new Installation({}, { network: { may_request: ['a.example', 'b.example'] } });
  const agent = await installation.serve({ person: YES });
  for (const session of ['stopped', 'running'])
    for (const host of ['a.example', 'b.example']) await agent.must('request_access', { session, host, reason });
  await installation.pymcp(['sessions', 'stop', 'stopped']);
  await savePolicy(installation, { network: { may_request: ['b.example'] } });
  await expect.poll(() => accessLines(installation).filter(({ by }) => by === 'policy')).toHaveLength(2);
  await savePolicy(installation, { network: { may_request: ['a.example', 'b.example'] } });
  for (const session of ['stopped', 'running'])
    expect((await agent.must('inspect_session', { session })).allowed_hosts).toMatchObject([{ host: 'b.example:443' }]);
});

test('the end is logged for a session that no server has open', async () => {
  const installation = new Installation({}, { network: { may_request: ['a.example'], request_secs: 3 } });
  const agent = await installation.serve({ person: YES });
  const { expires } = await agent.must('request_access', { host: 'a.example', reason });
  await agent.client.close();
  await expect.poll(() => Date.now()).toBeGreaterThan(Date.parse(expires));
  await (await installation.serve()).must('list_sessions');
  await expect.poll(() => accessLines(installation).filter(({ outcome }) => outcome === 'expired')).toHaveLength(1);
});

test('a name resolves once it is open, and the address guard still refuses loopback', {
  tags: ['promise-32'],
}, async () => {
  const site = await listen((_, response) => response.end('page'), undefined, '127.0.0.1');
  const host = `localhost:${site.port}`;
  const read = `import urllib.request as u; u.urlopen('http://${host}', timeout=9).read().decode()`;
  const outcomes = [];
  for (const entry of [host, `${host}@127.0.0.0/8`]) {
    const agent = await new Installation({}, { network: { may_request: [entry, 'a.example'] } }).serve({ person: YES });
    expect((await agent.python("import socket; socket.gethostbyname('a.example')")).notices.join()).toContain(
      'a.example:443',
    );
    for (const each of [host, 'a.example']) await agent.must('request_access', { host: each, reason });
    expect(await agent.value("socket.gethostbyname('a.example')")).toMatch(/^127\.77\./);
    outcomes.push(await agent.python(read));
  }
  expect(outcomes).toMatchObject([
    { status: 'raised', text: expect.stringContaining('not public') },
    { result_json: 'page' },
  ]);
});

test('what is opened is never more than what may be requested', async () => {
  const may_request = ['*.corp.example', 'db.example:5432@10.1.0.0/16', '10.2.0.0/16', '10.3.0.1:22'];
  const profile = profileFor(await loadSettings({}, { policy: { network: { may_request } } }), 'local');
  const host = fc.constantFrom('a.corp.example', 'b.corp.example', 'db.example', '10.2.0.9', '10.3.0.1', '10.9.0.1');
  const target = fc.record({ host, port: fc.constantFrom(22, 80, 443, 5432) });
  const address = fc.constantFrom('10.1.0.5', '10.2.0.9', '10.3.0.1', '169.254.169.254', '127.0.0.1', '93.184.216.34');
  fc.assert(
    fc.property(target, target, address, (asked, tried, at) => {
      const text = `${asked.host}:${asked.port}`;
      const reaches = mayConnect(rulesFor(withOpened(profile, [{ host: text }]).hosts, tried), at);
      const isSame = asked.host === tried.host && asked.port === tried.port;
      const isOwn = at === tried.host && requestable(profile.mayRequest, text) !== undefined;
      return reaches === (isSame && (isOwn || mayConnect(rulesFor(profile.mayRequest, tried), at)));
    }),
    { numRuns: 5000 },
  );
});

test('in the console it takes a second person, and no token can allow it', { tags: ['promise-32'] }, async () => {
  const echo = await echoServer();
  const installation = new Installation(
    { PYMCP_TOKENS: tokensOf('ann', 'bob', 'cy') },
    {
      approvals: { by: 'console', second_person: true },
      principals: { ann: { may_request: [echo.host], approver: true }, bob: { approver: true } },
    },
  );
  const server = await HttpServer.start(installation);
  const [ann, cy] = [await server.connect('ann', { person: YES }), await server.connect('cy')];
  await expect(cy.call('request_access', { host: echo.host, reason })).rejects.toThrow('may_request');
  const waiting = await ann.call('request_access', { host: echo.host, reason });
  expect(waiting).toMatchObject({ status: 'running', text: expect.stringContaining('/console#/approvals/') });
  expect((await ann.python(echo.talk)).status).toBe('raised');

  const [own, bob] = [await consoleAs(installation, 'ann'), await consoleAs(installation, 'bob')];
  const [{ id }] = (await bob('approvals')).items;
  const yes = { allow: true, digest: (await bob(`approvals/${id}`)).digest };
  const byToken = await consoleApi(server.origin, { token: tokenOf('ann') });
  for (const each of [own, byToken]) expect((await each(`approvals/${id}/decision`, yes)).http).toBe(403);
  expect((await bob(`approvals/${id}/decision`, yes)).http).toBe(200);
  expect(await ann.call('get_job', { job_id: waiting.job_id, wait_secs: 60 })).toMatchObject({
    status: 'ok',
    host: echo.host,
  });
  expect([await ann.value(echo.talk), (await cy.python(echo.talk)).status]).toEqual(['hi', 'raised']);
  expect((await bob('sessions/default/revoke?owner=ann', { host: echo.host })).http).toBe(403);
});

test('a host that the policy allows needs no question', async () => {
  const agent = await serve({}, { network: { allow_hosts: ['a.example'], may_request: ['b.example'] } });
  expect(await agent.must('request_access', { host: 'a.example', reason })).toMatchObject({ host: 'a.example:443' });
});
