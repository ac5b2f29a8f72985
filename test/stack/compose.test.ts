import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { carelessApi } from '../support/api.ts';
import { expectAppWorks, wheelsOfApps } from '../support/apps.ts';
import { atEnd, folderWith } from '../support/cleanup.ts';
import { consoleApi } from '../support/console.ts';
import { wheel } from '../support/distributions.ts';
import { echoServer } from '../support/echo.ts';
import { connectTo } from '../support/http.ts';
import { composeProgram } from '../support/images.ts';
import { TestIndex } from '../support/index-server.ts';
import { run } from '../support/programs.ts';
import { PROPER_FLAGS, SecondEngine } from '../support/second-engine.ts';
import { certificate } from '../support/servers.ts';
import { copyOfCheckout, newerDockerd } from '../support/tools.ts';

// The default bridge of this test's own engine, in its own network namespace.
const BRIDGE = '198.18.0.1';
const ORIGIN = 'http://127.0.0.1:3001';
const cwd = folderWith();
let host: SecondEngine;

async function compose(...args: string[]): Promise<string> {
  return run(await composeProgram(), args, {
    cwd,
    env: { PATH: process.env.PATH, PWD: cwd, DOCKER_HOST: host.address },
  });
}

async function connect(...files: string[]) {
  return connectTo(ORIGIN, (await compose(...files, 'exec', '-T', 'server', 'pymcp', 'token')).trim());
}

beforeAll(async () => {
  // This engine makes a docker0 and firewall rules, so it must not run in the machine's own network.
  expect(Object.keys(networkInterfaces()), 'Use `npm run test:stack`.').toEqual(['lo']);
  host = await SecondEngine.start({
    command: await newerDockerd(),
    images: ['pymcp-engine:latest', 'pymcp-launcher:latest', 'pymcp-server:latest', 'pymcp-python:latest'],
    runtimes: { runsc: PROPER_FLAGS },
    config: { bridge: '', bip: `${BRIDGE}/24`, iptables: true, 'ip-forward': true },
  });
  await copyOfCheckout(cwd);
  mkdirSync(join(cwd, 'shares/data'), { recursive: true });
  writeFileSync(join(cwd, 'shares/data/a.csv'), 'shared');
  atEnd(() => compose('down', '--volumes', '--remove-orphans'));
});

test('with no settings it comes up, runs code, and offers no shell', { tags: ['smoke'] }, async () => {
  await compose('up', '--wait');
  const agent = await connect();
  expect(
    await agent.value("import pandas; open('f', 'w').write('kept'); 'gvisor' in open('/proc/cmdline').read()"),
  ).toBe(true);
  expect(await agent.must('health_check')).toMatchObject({
    healthy: true,
    isolation: { seccomp: true, version: expect.stringMatching(/20\d{6}/) },
  });
  await expect(agent.shell('true')).rejects.toThrow('MCP_ALLOW_SYSTEM_ACCESS');
  expect((await fetch(`${ORIGIN}/api/sessions`)).status).toBe(401);
});

test("the server is unprivileged and has no engine's socket, and what has one has no network", {
  tags: ['smoke'],
}, async () => {
  const [server, launcher, engine] = await Promise.all(
    ['server', 'launcher', 'engine'].map((name) => host.docker.getContainer(`pymcp-${name}-1`).inspect()),
  );
  for (const each of [server, launcher])
    expect(each).toMatchObject({
      Config: { User: '10001:10001' },
      HostConfig: { ReadonlyRootfs: true, Privileged: false, CapDrop: ['ALL'] },
    });
  expect(server?.HostConfig.PortBindings).toEqual({ '3001/tcp': [{ HostIp: '127.0.0.1', HostPort: '3001' }] });
  expect(JSON.stringify([server?.Mounts, launcher?.Mounts, engine?.Mounts])).not.toContain('docker.sock');
  expect(server?.Mounts.map(({ Destination, RW }) => `${Destination} ${RW}`).sort()).toEqual([
    '/config false',
    '/run/launcher false',
    '/shares false',
    '/state true',
  ]);
  expect([engine?.HostConfig.NetworkMode, launcher?.HostConfig.NetworkMode]).toEqual(['none', 'none']);
  expect(await compose('exec', '-T', 'server', 'sh', '-c', 'node -v; ls /host /root/.npm 2>&1 || true')).toMatch(
    /^v24.*\n.*No such file/,
  );
});

test('a stack whose server held the socket upgrades with its sessions, and then follows its policy file', async () => {
  const environment = { PYMCP_LAUNCHER: '', PYMCP_DOCKER_HOST: 'unix:///run/engine/docker.sock' };
  const server = { environment, volumes: ['socket:/run/engine'] };
  writeFileSync(join(cwd, 'earlier.yml'), JSON.stringify({ services: { server } }));
  await compose('rm', '--stop', '--force', 'server', 'launcher');
  await compose('-f', 'docker-compose.yml', '-f', 'earlier.yml', 'up', '--wait', '--no-deps', 'server');
  await (await connect()).in('old').value("open('f', 'w').write('kept'); rows = [1, 2]");

  const policy = join(cwd, 'config/policy.yaml');
  mkdirSync(join(cwd, 'config'), { recursive: true });
  writeFileSync(policy, 'preset: default\n');
  writeFileSync(join(cwd, '.env'), 'PYMCP_POLICY=/config/policy.yaml\n');
  await compose('up', '--wait');
  const agent = (await connect()).in('old');
  expect(await agent.value("[open('f').read(), rows]")).toEqual(['kept', [1, 2]]);
  const echo = await echoServer(BRIDGE);
  writeFileSync(`${policy}~`, `limits: { memory_mb: 3000 }\nnetwork: { allow_hosts: ["${echo.host}"] }\n`);
  renameSync(`${policy}~`, policy);
  await expect.poll(async () => (await agent.python(echo.talk)).result_json).toBe('hi');
  await compose('kill', 'launcher');
  await compose('start', 'launcher');
  expect([await agent.value('rows'), (await agent.must('inspect_session')).limits.memory_mb]).toEqual([[1, 2], 3000]);
});

test('settings choose the full image and more Debian packages', async () => {
  writeFileSync(join(cwd, '.env'), 'PYMCP_FULL_IMAGE=true\nPYMCP_APT=jq tree\n');
  const { services } = JSON.parse(await compose('config', '--format', 'json'));
  expect(services.engine.build.args).toMatchObject({ FULL: 'true', APT: 'jq tree' });
});

test('with .env it offers the shell and a share and installs a package, and all survives down and up', async () => {
  const index = await TestIndex.start([wheel('lib', '1.0')], { address: BRIDGE });
  writeFileSync(
    join(cwd, '.env'),
    `MCP_ALLOW_SYSTEM_ACCESS=true\r\nPYMCP_SHARES=/shares/data\r\nPYMCP_INDEX_URL=${index.url}\r\n`,
  );
  await compose('up', '--wait');
  const before = await connect();
  await before.must('install_packages', { packages: ['lib'], confirm: true });
  writeFileSync(join(cwd, 'shares/data/kaggle.json'), 'a key');
  await expect
    .poll(async () => (await before.shell('cat /mnt/data/a.csv /mnt/data/kaggle.json')).stdout)
    .toMatch(/^shared# Hidden/);
  await compose('down');
  await compose('up', '--wait');
  expect(await (await connect()).value("import lib; [lib.VERSION, open('f').read()]")).toEqual(['1.0', 'kept']);
  await compose('down', '--volumes');
});

test('Streamlit, Gradio, Dash and Flask work in a browser', async () => {
  const folder = await wheelsOfApps();
  const wheels = readdirSync(folder).flatMap((filename) => {
    const name = filename.split('-')[0]?.toLowerCase().replace(/[._]+/g, '-') ?? '';
    return filename.endsWith('.whl') ? { name, filename, content: readFileSync(join(folder, filename)) } : [];
  });
  const index = (await TestIndex.start(wheels, { address: BRIDGE })).url;
  writeFileSync(join(cwd, '.env'), `PYMCP_PREVIEW_URL=http://localhost:3001\nPYMCP_INDEX_URL=${index}\n`);
  await compose('up', '--wait');
  const agent = await connect();
  for (const name of ['flask', 'dash', 'streamlit', 'gradio'] as const) await expectAppWorks(agent.in(name), name);
  await compose('down', '--volumes');
});

test('a backup of the running stack is restored into a fresh one, whose console then shows it', async () => {
  writeFileSync(join(cwd, '.env'), '');
  await compose('up', '--wait');
  await (await connect()).value("open('f', 'w').write('kept'); rows = [1, 2]");
  const shell = async (line: string) =>
    run('sh', ['-c', `"$0" exec -T server pymcp ${line}`, await composeProgram()], {
      cwd,
      env: { PATH: process.env.PATH, PWD: cwd, DOCKER_HOST: host.address },
    });
  await shell('backup - >backup.tar.gz');
  await compose('down', '--volumes');
  await compose('up', '--wait');
  await shell('restore - <backup.tar.gz');
  expect(await (await connect()).value("[open('f').read(), rows]")).toEqual(['kept', [1, 2]]);
  expect(await shell('audit --verify')).toMatch(/restored-\d+ verifies/);
  const api = await consoleApi(ORIGIN, { key: (await shell('console --link local')).trim().split('=')[1] ?? '' });
  expect((await api('timeline/default')).items).toMatchObject([{ result: "['kept', [1, 2]]" }]);
  await compose('down', '--volumes');
});

test('a secret from .env is brokered to a host outside the stack, and a stdio server runs in it', async () => {
  const tls = certificate(undefined, BRIDGE);
  const api = await carelessApi(tls, undefined, BRIDGE);
  const policy = {
    network: { ca_file: 'ca.pem' },
    secrets: { KEY: { from_env: 'REAL_KEY', hosts: [api.host] } },
    mcp_servers: {
      inner: {
        command: ['pymcp', 'serve'],
        env: { PYMCP_STATE_DIR: '/state/inner' },
        tools: ['list_jobs'],
        read_only: ['*'],
      },
    },
  };
  mkdirSync(join(cwd, 'config'), { recursive: true });
  writeFileSync(join(cwd, 'config/policy.yaml'), JSON.stringify(policy));
  writeFileSync(join(cwd, 'config/ca.pem'), readFileSync(tls.caFile));
  writeFileSync(join(cwd, '.env'), 'PYMCP_POLICY=/config/policy.yaml\nREAL_KEY=real-key-0123\n');
  await compose('up', '--wait');
  const code = `import mcp_tools, os, urllib.request as u
[u.urlopen(u.Request('${api.url}', headers={'authorization': os.environ['KEY']})).status, mcp_tools.inner.list_jobs()['jobs']]`;
  expect([await (await connect()).value(code), api.seen[0]?.authorization]).toEqual([[200, []], 'real-key-0123']);
  await compose('down', '--volumes');
});

test("with Open WebUI's file, the server takes its token under the name that it uses, and its links are the host's", async () => {
  const files = ['-f', 'docker-compose.yml', '-f', 'docker-compose.open-webui.yml'];
  writeFileSync(join(cwd, '.env'), 'PYMCP_CHAT_TOKEN=a-token-0123456789\n');
  await compose(...files, 'up', '--wait', 'server');
  const { services } = JSON.parse(await compose(...files, 'config', '--format', 'json'));
  const [{ url, key }] = JSON.parse(services['open-webui'].environment.TERMINAL_SERVER_CONNECTIONS);
  const headers = JSON.stringify({ authorization: `Bearer ${key}`, 'x-user-id': 'ann', 'x-session-id': '1' });
  const ask = `fetch('${url}/api/tools/request_upload', { method: 'POST', headers: ${headers} }).then((r) => r.text()).then(console.log)`;
  const result = JSON.parse(await compose(...files, 'exec', '-T', 'server', 'node', '-e', ask));
  expect(result).toMatchObject({ session: 'chat-1', url: expect.stringMatching('^http://localhost:3001/links/') });
  expect((await fetch(`${result.url}a.txt`, { method: 'PUT', body: 'a' })).status).toBe(200);
  await compose(...files, 'down', '--volumes');
});

test("the override runs sandboxes on the host's own engine", async () => {
  const files = ['-f', 'docker-compose.yml', '-f', 'docker-compose.host-engine.yml'];
  const socket = host.address.slice('unix://'.length);
  writeFileSync(
    join(cwd, '.env'),
    `DOCKER_SOCKET=${socket}\nDOCKER_GID=${(await run('stat', ['-c', '%g', socket])).trim()}\nPYMCP_SHARES=${cwd}/shares/data\n`,
  );
  await run('chmod', ['a+rx', cwd]);
  await compose(...files, 'up', '--wait');
  expect(await (await connect(...files)).value("open('/mnt/data/a.csv').read()")).toBe('shared');
  expect(JSON.stringify((await host.docker.getContainer('pymcp-server-1').inspect()).Mounts)).not.toContain(
    'docker.sock',
  );
  expect(
    (await host.docker.listContainers({ filters: { label: ['pymcp.installation=pymcp'] } })).length,
  ).toBeGreaterThan(0);
});
