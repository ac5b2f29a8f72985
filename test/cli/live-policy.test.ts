// @module-tag slow
import {
  appendFileSync,
  chmodSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ToolListChangedNotificationSchema } from '@modelcontextprotocol/sdk/types.js';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { packagePath } from '../../src/base/package.ts';
import type { Agent, Fields } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { consoleAs } from '../support/console.ts';
import { echoServer } from '../support/echo.ts';
import { HttpServer, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';
import { reloading, savePolicy } from '../support/policy.ts';
import { listen } from '../support/servers.ts';

const DEFAULT = { preset: 'default' };
const configuration = async (agent: Agent) =>
  (await agent.must('health_check')).checks.find(({ name }: Fields) => name === 'configuration');

test('hosts come and go in a running sandbox, and what goes takes its connections along', {
  tags: ['promise-33', 'smoke'],
}, async () => {
  const [echo, other] = [await echoServer(), await echoServer()];
  const installation = new Installation({}, DEFAULT);
  const agent = await installation.serve();
  await agent.value('kept = (n for n in [7])');
  expect(await savePolicy(installation, { network: { allow_hosts: [echo.host, other.host] } })).toMatchObject({
    outcome: 'reloaded',
    changed: [`network.allow_hosts: added ${echo.host}, ${other.host}`],
  });
  expect([await agent.value(other.talk), await agent.value(`t = s; ${echo.talk}`)]).toEqual(['hi', 'hi']);
  await savePolicy(installation, { network: { allow_hosts: [other.host] } });
  await expect.poll(() => echo.open.size).toBe(0);
  expect(await agent.value("t.sendall(b'on'); [t.recv(2).decode(), next(kept)]")).toEqual(['on', 7]);
  expect((await agent.python(echo.talk)).status).toBe('raised');
});

test('a secret arrives, changes and goes, and its value is in no log', { tags: ['promise-33'] }, async () => {
  const seen: unknown[] = [];
  const api = await listen((request, response) => (seen.push(request.headers.authorization), response.end()));
  const installation = new Installation({ ONE: 'first-key-0123', TWO: 'second-key-0123' }, DEFAULT);
  const { agent, stderr } = await installation.start();
  const secret = { from_env: 'ONE', hosts: [api.host], plain_http: true };
  await agent.value('import http.client, os; rows = [1, 2]');
  await savePolicy(installation, { secrets: { KEY: secret } });
  const send = (method: string) =>
    agent.python(
      `c.request('${method}', '/', headers={'Authorization': key}); r = c.getresponse(); r.read(); r.status`,
    );
  const connect = `c = http.client.HTTPConnection('${api.host}')`;
  const resumed = await agent.python(`${connect}; key = os.environ['KEY']; rows`);
  expect(resumed).toMatchObject({ result_json: [1, 2], text: expect.stringContaining('needs a new sandbox') });
  expect((await send('POST')).result_json).toBe(200);

  await savePolicy(installation, { secrets: { KEY: { ...secret, from_env: 'TWO', methods: ['GET'] } } });
  expect((await send('GET')).status).toBe('raised');
  expect((await agent.python(connect)).text).not.toContain('restarted');
  expect([(await send('GET')).result_json, (await send('POST')).result_json]).toEqual([200, 403]);
  await savePolicy(installation, DEFAULT);
  await agent.python(connect);
  expect((await send('GET')).status).toBe('raised');
  expect(seen).toEqual(['first-key-0123', 'second-key-0123']);
  expect(stderr() + JSON.stringify(installation.audit())).not.toContain('key-0123');
});

test('another MCP server arrives, and when it goes its process ends', { tags: ['promise-33'] }, async () => {
  const installation = new Installation({}, DEFAULT);
  const agent = await installation.serve();
  await agent.value('rows = [1, 2]');
  const env = {
    PYMCP_STATE_DIR: folderWith(),
    PYMCP_POOL_SIZE: '0',
    PYMCP_DOCKER_HOST: 'unix:///nowhere',
    A_TOKEN: 'abcdefgh-01234567',
  };
  const inner = {
    command: [process.execPath, packagePath('bin/pymcp.js'), 'serve'],
    env,
    tools: ['get_metrics'],
    read_only: ['*'],
  };
  const { changed } = await savePolicy(installation, { mcp_servers: { inner } });
  expect(changed).toContain('mcp_servers.inner.env.A_TOKEN: changed');
  expect(await agent.value("import mcp_tools; [mcp_tools.inner.get_metrics()['status'], rows]")).toEqual([
    'ok',
    [1, 2],
  ]);
  const sockets = () => readdirSync(join(env.PYMCP_STATE_DIR, 'servers'));
  expect(sockets()).toHaveLength(1);
  await savePolicy(installation, DEFAULT);
  await expect.poll(sockets).toEqual([]);
  expect((await agent.python('mcp_tools.inner.get_metrics()')).text).toMatch(/ToolError/);
});

test('a new limit waits for running work, and a share that is taken away does not', {
  tags: ['promise-33'],
}, async () => {
  const share = folderWith({ 'a.txt': 'shared' });
  chmodSync(share, 0o755);
  const path = `/mnt/${basename(share)}/a.txt`;
  const installation = new Installation({}, DEFAULT);
  const agent = await installation.serve();
  await agent.value('import os, time; rows = [1, 2]');
  const waitFor = (name: string) =>
    agent.python(`while not os.path.exists('${name}'): time.sleep(0.05)`, { wait_secs: 0.2 });
  const first = await waitFor('go');
  await savePolicy(installation, { shares: [share], limits: { tmp_mb: 16 } });
  expect((await agent.write('go', '')).text).toContain('first call that finds nothing running');
  expect((await agent.call('get_job', { job_id: first.job_id, wait_secs: 60 })).status).toBe('ok');
  const look = `[open('${path}').read(), (t := os.statvfs('/tmp')).f_blocks * t.f_frsize >> 20, rows]`;
  expect(await agent.value(look)).toEqual(['shared', 16, [1, 2]]);

  const second = await waitFor('never');
  await savePolicy(installation, DEFAULT);
  expect((await agent.call('get_job', { job_id: second.job_id, wait_secs: 60 })).status).toBe('cancelled');
  const after = await agent.python(`[os.path.exists('${path}'), rows]`);
  expect(after.result_json).toEqual([false, [1, 2]]);
});

test("one principal's change is not another's, and roles change for those who are signed in", async () => {
  const echo = await echoServer();
  const installation = new Installation(
    { PYMCP_TOKENS: tokensOf('ann', 'bob') },
    { principals: { bob: { operator: true } } },
  );
  const server = await HttpServer.start(installation);
  const [ann, bob] = [await server.connect('ann', { era: 'older' }), await server.connect('bob')];
  let announced = 0;
  (ann.client as any).setNotificationHandler(ToolListChangedNotificationSchema, () => announced++);
  await Promise.all([ann.value('x = 1'), bob.value('x = 2')]);
  const asBob = await consoleAs(installation, 'bob');
  expect((await asBob('sessions')).items).toHaveLength(2);
  await savePolicy(installation, {
    principals: { ann: { allow_hosts: [echo.host], may_request: ['a.example'] }, bob: { confirmation: 'ask' } },
  });
  expect((await asBob('sessions')).items).toHaveLength(1);
  expect(await ann.value(echo.talk)).toBe('hi');
  expect((await bob.python('x')).error.code).toBe('confirmation_unavailable');
  await expect.poll(() => announced).toBe(1);
  expect((await ann.client.listTools()).tools.map(({ name }) => name)).toContain('request_access');
});

test('a file that is invalid, empty, half written or gone changes nothing, and that is said', {
  tags: ['promise-33'],
}, async () => {
  const echo = await echoServer();
  const text = `network:\n  allow_hosts: ["${echo.host}"]\nlimits:\n  memory_mb: 1280\n`;
  const installation = new Installation({}, DEFAULT);
  const file = installation.env.PYMCP_POLICY as string;
  writeFileSync(file, text);
  const { agent, stderr } = await installation.start();
  await agent.value(echo.talk);
  for (const [spoil, cause] of [
    [() => writeFileSync(file, ''), 'is empty'],
    [() => writeFileSync(file, `wait_secs: 9\n${text.slice(0, -2)}`), 'in the middle of a line'],
    [() => writeFileSync(file, 'network:\n  alow_hosts: []\n'), 'policy.yaml:2: unknown key'],
    [() => writeFileSync(file, 'secrets: { K: { from_env: UNSET, hosts: [a.example] } }'), 'UNSET is not set'],
    [() => rmSync(file), 'readable file'],
  ] as const) {
    expect(await reloading(installation, spoil)).toMatchObject({
      outcome: 'refused',
      reason: expect.stringContaining(cause),
    });
    await expect.poll(stderr).toContain(cause);
  }
  expect(await configuration(agent)).toMatchObject({ ok: false, detail: expect.stringContaining('readable file') });

  const slowly = async () => {
    writeFileSync(file, 'network:\n');
    await sleep(600);
    appendFileSync(file, `${text.slice('network:\n'.length)}sessions: { idle_secs: 99 }\n`);
  };
  expect(await reloading(installation, slowly)).toMatchObject({
    changed: ['sessions.idle_secs: from 1800 to 99'],
    needs_restart: ['sessions.idle_secs'],
  });
  await expect
    .poll(stderr)
    .toMatch(/only after a restart.*sessions.idle_secs|sessions.idle_secs.*only after a restart/);
  expect(await configuration(agent)).toMatchObject({
    ok: true,
    next_step: expect.stringContaining('sessions.idle_secs'),
  });
  expect(await agent.value("s.sendall(b'on'); s.recv(2).decode()")).toBe('on');
});

test('a key whose file was deleted does not hold up a later change', async () => {
  const secrets = { KEY: { from_file: join(folderWith({ key: 'a-key-0123' }), 'key'), hosts: ['a.example'] } };
  const installation = new Installation({ PYMCP_POOL_SIZE: '0' }, { secrets, network: { allow_hosts: ['b.example'] } });
  await (await installation.serve()).must('list_jobs');
  rmSync(secrets.KEY.from_file);
  expect((await savePolicy(installation, { secrets })).changed).toEqual(['network.allow_hosts: removed b.example']);
});

test("it follows an editor's new file, and the swapped link of a ConfigMap", async () => {
  const folder = folderWith();
  const [file, installation] = [join(folder, 'policy.yaml'), new Installation({ PYMCP_POOL_SIZE: '0' })];
  const project = (version: string, host: string) => {
    mkdirSync(join(folder, version));
    writeFileSync(join(folder, version, 'policy.yaml'), stringify({ network: { allow_hosts: [host] } }));
    symlinkSync(version, join(folder, '..data_tmp'));
    renameSync(join(folder, '..data_tmp'), join(folder, '..data'));
  };
  project('..1', 'a.example');
  symlinkSync('..data/policy.yaml', file);
  await (await installation.serve({ env: { PYMCP_POLICY: file } })).must('list_jobs');
  expect((await reloading(installation, () => project('..2', 'b.example'))).changed).toEqual([
    'network.allow_hosts: added b.example; removed a.example',
  ]);
  const replace = () => {
    writeFileSync(`${file}~`, '\ufeffnetwork:\r\n  allow_hosts:\r\n    # - b.example\r\n');
    renameSync(`${file}~`, file);
  };
  expect((await reloading(installation, replace)).changed).toEqual(['network.allow_hosts: removed b.example']);
});
