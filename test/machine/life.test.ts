// One installation's life, in order, on a machine with systemd, cgroup v2 and a Docker that is in use.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeAll, expect, test } from 'vitest';
import { packagePath } from '../../src/base/package.ts';
import type { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { run } from '../support/programs.ts';
import { copyOfCheckout } from '../support/tools.ts';
import { debianTrees } from './disk.ts';
import { Machine } from './machine.ts';
import { startUsersContainer } from './users-docker.ts';

// Emulation is too slow for the default image. demo.test.ts has that.
const PYMCP = 'PYMCP_POLICY=/opt/policy.yaml PYMCP_IMAGE=127.0.0.1:5000/python /opt/app/node_modules/.bin/pymcp';
const POLICY = 'limits: { memory_mb: 256, processes: 32 }\nsessions: { pool_size: 0 }\n';
let machine: Machine;
let expectNoHarm: () => Promise<void>;

async function inSession(work: (agent: Agent) => Promise<void>): Promise<void> {
  const agent = await machine.serve('ann', `${PYMCP} serve --session work`);
  await work(agent).finally(() => agent.client.close());
}

beforeAll(async () => {
  const [clone, packed] = [folderWith(), folderWith()];
  const files = folderWith({ 'opt/app/package.json': '{"type": "module"}', 'opt/policy.yaml': POLICY });
  await copyOfCheckout(clone);
  await run('ln', ['-s', packagePath('node_modules'), clone]);
  await run('npm', ['pack', '--pack-destination', packed], { cwd: clone });
  await run('npm', ['install', '--no-audit', join(packed, ...readdirSync(packed))], { cwd: join(files, 'opt/app') });
  await run('bash', [packagePath('scripts/build-gvisor.sh'), 'runsc']);
  const copied = [packagePath('.cache/gvisor/runsc'), packagePath('test/machine/registry.js')];
  await run('cp', [...copied, join(await debianTrees(), 'python.tar'), join(files, 'opt/app')]);
  machine = await Machine.boot(files);
  expect(await machine.must('root', "docker info -f '{{.CgroupVersion}} {{.CgroupDriver}}'")).toBe('2 systemd\n');
  await machine.must('root', 'systemd-run node /opt/app/registry.js /opt/app/python.tar');
  expectNoHarm = await startUsersContainer(machine);
});
afterEach(() => expectNoHarm());

test('someone who may use Docker but not sudo is offered the container route', async () => {
  const { code, stdout } = await machine.onTerminal('bob', `${PYMCP} setup`, 'n');
  expect(stdout).toMatch(/is privileged[^]*Nothing more was installed/);
  expect(stdout).not.toMatch(/password for|private Docker engine/);
  expect(code).toBe(1);
});

test("someone with sudo is asked once, and the engine gets the machine's proxy", async () => {
  const proxy = 'HTTPS_PROXY=http://ann:s3cret@127.0.0.1:3128';
  const { code, stdout } = await machine.onTerminal('ann', `${proxy} ${PYMCP} setup --runsc /opt/app/runsc`);
  expect(stdout).toMatch(/will install, as root[^]*ready: gVisor/);
  expect([code, stdout.split('[y/N]').length - 1]).toEqual([0, 1]);
  const info = "docker -H unix:///run/pymcp/docker.sock info -f '{{.HTTPSProxy}}'";
  expect(await machine.must('ann', info)).toContain('@127.0.0.1:3128');
  const search = 'grep -rs s3cret /etc/pymcp /etc/systemd; systemctl show pymcp-engine | grep s3cret';
  expect((await machine.sh('bob', search)).stdout).toBe('');
});

test('code runs in gVisor, and a dry run and an undo hold', () =>
  inSession(async (agent) => {
    const code = "open('kept.txt', 'w').write('kept'); 'gvisor' in open('/proc/cmdline').read()";
    expect(await agent.value(code)).toBe(true);
    const removal = "import os; os.remove('kept.txt')";
    expect((await agent.python(removal, { dry_run: true })).changes.deleted).toEqual(['kept.txt']);
    expect(await agent.read('kept.txt')).toBe('kept');
    expect((await agent.python(removal, { confirm: true })).changes.deleted).toEqual(['kept.txt']);
    await agent.must('undo', { confirm: true });
    expect(await agent.read('kept.txt')).toBe('kept');
  }));

test('the limits on memory and processes bind', () =>
  inSession(async (agent) => {
    const greedy = ["big = b'x' * (600 << 20)", "parts = [b'x' * (4 << 20) for _ in range(150)]"];
    for (const code of [...greedy, "open('/tmp/big', 'wb').write(b'x' * (150 << 20))", ...greedy]) {
      const result = await agent.python(code);
      expect(result.status, `${code}\n${result.text}`).toBe('out_of_memory');
    }
    const children = `
import subprocess
children = []
try:
    while len(children) < 100: children.append(subprocess.Popen(['sleep', '999']))
finally:
    for child in children: child.kill(); child.wait()`;
    expect((await agent.python(children, { confirm: true })).exception.type).toBe('BlockingIOError');
  }));

test('after a reboot the files are there', async () => {
  await machine.reboot();
  await inSession(async (agent) => expect(await agent.read('kept.txt')).toBe('kept'));
});

test('after a power cut in the middle of work, the session opens with its history, its job and its audit log', async () => {
  const agent = await machine.serve('ann', `${PYMCP} serve --session work`);
  const versions = ['one', 'two', 'three'].map((word) => word.repeat(30_000));
  for (const content of versions) await agent.write('report.txt', content);
  const { checkpoints } = await agent.must('inspect_session', { include: ['checkpoints'] });
  const writing = `import itertools, time
for n in itertools.count(): open('log.txt', 'a').write(f'{n}\\n'); print(n, flush=True); time.sleep(0.2)`;
  const { job_id } = await agent.python(writing, { background: true, confirm: true, timeout_secs: 600 });
  await expect
    .poll(async () => (await agent.call('get_job', { job_id })).stdout, { timeout: 300_000 })
    .toMatch(/^40$/m);
  await machine.cutPower();
  await inSession(async (again) => {
    const job = await again.call('get_job', { job_id });
    expect(job).toMatchObject({ status: 'failed', stdout: expect.stringMatching(/^0\n1\n2\n/) });
    const offer = /report\.txt.*`checkpoint: (\d+)`/.exec(job.text)?.[1];
    if (offer) await again.must('undo', { checkpoint: Number(offer), confirm: true });
    const content = (): Promise<string> => again.value("sorted(set(open('report.txt').read()))");
    expect(await content()).toEqual(['e', 'h', 'r', 't']);
    await again.must('undo', { checkpoint: checkpoints[0].checkpoint, confirm: true });
    expect([await content(), await again.read('kept.txt')]).toEqual([['o', 't', 'w'], 'kept']);
  });
  expect(await machine.must('ann', `${PYMCP} audit --verify`)).toContain('verifies');
});

test('an engine that deletes docker0 is corrected by the step in the changelog, and keeps its workspaces', async () => {
  await machine.must(
    'root',
    `systemctl stop pymcp-engine.service && sed -i 's/"bridge": "pymcp0"/"bridge": "none"/' /etc/pymcp/daemon.json &&
     sed -i '/engine.sh bridge/d' /etc/systemd/system/pymcp-engine.service && systemctl daemon-reload`,
  );
  await machine.must(
    'root',
    'cd /opt/app/node_modules/pymcp && bash scripts/engine.sh install "$(id -u ann)" runsc keep',
  );
  await expectNoHarm();
  await machine.must('root', 'systemctl restart pymcp-engine.service');
  await inSession(async (agent) => expect(await agent.read('kept.txt')).toBe('kept'));
});

test('uninstalling leaves nothing of it', async () => {
  expect((await machine.onTerminal('ann', 'sudo /usr/local/lib/pymcp/engine.sh uninstall')).code).toBe(0);
  const left = `find /etc /run /usr/local /var/lib /var/log -name '*pymcp*' -prune; systemctl list-units --all --plain -q 'pymcp*'`;
  expect(await machine.must('root', left)).toBe('');
});
