import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { Fields } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { clusterFile, deployedServer, kubectl, objects } from '../support/cluster.ts';
import { consoleApi } from '../support/console.ts';
import { connectTo, tokenOf } from '../support/http.ts';
import { Installation, NO_POOL, serve } from '../support/installation.ts';
import { exists } from '../support/probes.ts';
import { run } from '../support/programs.ts';

const own = ({ id }: Installation, kind = 'pods') => objects(kind, `pymcp.installation=${id}`);
const PATIENT = { timeout: 120_000, interval: 500 };

test('the deployed server keeps its files when a pod is deleted in mid-call, and when it is replaced itself', {
  tags: ['smoke'],
}, async () => {
  const agent = await connectTo(await deployedServer(), tokenOf('ann'));
  const call = agent.python("import time; open('f', 'w').write('kept'); time.sleep(99)");
  await expect.poll(() => exists(agent, 'f'), PATIENT).toBe(true);
  const [claim] = await objects('pvc', 'pymcp.installation=main,pymcp.session');
  await kubectl('delete', 'pod', claim?.metadata.name, '--wait=false');
  expect(await call).toMatchObject({
    state_lost: true,
    error: { code: 'sandbox_lost', message: expect.stringContaining('deleted') },
  });
  expect(await agent.read('f')).toBe('kept');

  for (const how of [[], ['--force', '--grace-period=0']]) {
    await kubectl('delete', 'pod', '-l', 'app.kubernetes.io/name=pymcp', ...how);
    await expect.poll(async () => (await fetch(`${await deployedServer()}/readyz`)).status, PATIENT).toBe(200);
    const next = await connectTo(await deployedServer(), tokenOf('ann'));
    expect(await next.python("open('f').read()")).toMatchObject({
      session: 'default',
      result_json: 'kept',
    });
    expect((await next.must('list_sessions')).sessions).toHaveLength(1);
  }
});

test("the deployed server's trail is one chain through those restarts, and its backup and console work", async () => {
  const inPod = (line: string) => kubectl('exec', 'deploy/pymcp', '--', 'sh', '-c', line);
  expect(await inPod('pymcp audit --verify && pymcp audit --limit 999')).toMatch(/verifies.*sandbox_lost/s);
  await inPod('pymcp backup /state/b && pymcp sessions delete default --principal ann && pymcp restore - </state/b');
  const key = (await inPod('pymcp console --link ann')).trim().split('=')[1] ?? '';
  const api = await consoleApi(await deployedServer(), { key });
  expect(await api('sessions/default/read', { path: 'f' })).toMatchObject({ content: 'kept' });
});

test('the deployed server follows the policy in its ConfigMap, and a session gets the new limit with its variables', async () => {
  const save = async (memory: number) => {
    const data = { 'policy.yaml': `limits: { memory_mb: ${memory} }\n` };
    const manifest = JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'pymcp-policy' }, data });
    await kubectl('apply', '-f', join(folderWith({ 'policy.json': manifest }), 'policy.json'));
  };
  await save(700);
  await kubectl('set', 'env', 'deployment/pymcp', 'PYMCP_POLICY=/config/policy.yaml');
  await expect.poll(async () => (await fetch(`${await deployedServer()}/readyz`)).status, PATIENT).toBe(200);
  const agent = (await connectTo(await deployedServer(), tokenOf('ann'))).in('following');
  await agent.value('rows = [1, 2]');
  await save(900);
  // Any change to the pod has its node update the volume at once.
  await kubectl('annotate', 'pod', '-l', 'app.kubernetes.io/name=pymcp', 'updated=true');
  await expect.poll(async () => (await agent.must('inspect_session')).limits.memory_mb, PATIENT).toBe(900);
  expect(await agent.value('rows')).toEqual([1, 2]);
  expect(JSON.stringify(await objects('pods', 'pymcp.installation=main'))).toContain('900Mi');
});

test("a pod has gVisor, limits and no credentials, and nothing of the user's reaches the node's logs", async () => {
  const installation = new Installation(NO_POOL);
  const agent = await installation.serve();
  const code =
    "import os; print('private-output' * 9999); [any(map(os.path.exists, ['/var/run/secrets', '/dev/termination-log', '/tmp/termination-log'])), [n for n in os.environ if n.startswith('PYMCP')]]";
  expect(await agent.value(code)).toEqual([false, []]);
  const [pod] = await own(installation);
  expect(pod?.spec).toMatchObject({
    runtimeClassName: 'gvisor',
    automountServiceAccountToken: false,
    enableServiceLinks: false,
  });
  expect(pod?.spec.containers[0].resources).toMatchObject({
    limits: { memory: '2Gi', cpu: '2' },
    requests: { memory: '128Mi' },
  });
  expect(await kubectl('logs', pod?.metadata.name)).toBe('');
  expect(await run('sh', ['-c', 'grep -rl private-output /var/log "$CLUSTER"/*.log || true'])).toBe('');
});

test('ephemeral runs, a deleted session, an overwritten one and the pool leave no claim', async () => {
  const installation = new Installation();
  const { agent, ended } = await installation.start();
  await agent.value('1', { ephemeral: true });
  for (const session of ['gone', 'kept']) await agent.in(session).write('f', 'backed up');
  await agent.in('gone').must('delete_session', { confirm: true });
  await installation.pymcp(['backup', 'b']);
  await agent.in('kept').write('f', 'newer');
  expect(await installation.pymcp(['restore', 'b', '--overwrite'])).toMatchObject({ code: 0 });
  expect(await agent.in('kept').read('f')).toBe('backed up');
  await agent.client.close();
  await ended;
  await expect.poll(() => own(installation, 'pvc'), PATIENT).toHaveLength(1);
});

test('the role allows nothing more than the server needs', async () => {
  for (const asked of ['get secrets', 'create pods -n default', 'patch pods', 'get pods/log', 'list nodes']) {
    await expect(
      run('kubectl', ['auth', 'can-i', ...asked.replace('/log', ' --subresource=log').split(' ')]),
    ).rejects.toThrow('\nno');
  }
});

test("Debian's older runsc works too, and runc runs no code", async () => {
  const old = await serve({ PYMCP_RUNTIME: 'gvisor-old' });
  expect((await old.python("open('f', 'w').close()", { dry_run: true })).changes.created).toEqual(['f']);
  const result = await (await serve({ PYMCP_RUNTIME: 'runc' })).python("print('ran')");
  expect(result).toMatchObject({ status: 'failed', stdout: '', text: expect.stringContaining('gVisor') });
  expect((await (await serve({ PYMCP_RUNTIME: 'absent' })).python('1')).error).toMatchObject({
    code: 'isolation_unproved',
    next_step: expect.stringContaining('PYMCP_RUNTIME'),
  });
});

test('the pool serves a new session, and a second server respects the Lease', async () => {
  const installation = new Installation(NO_POOL);
  const first = await installation.serve({ env: { PYMCP_POOL_SIZE: '1' } });
  await first.must('list_sessions');
  await expect.poll(async () => (await own(installation))[0]?.status.phase, PATIENT).toBe('Running');
  const [pooled] = await own(installation);
  await first.in('s').write('f', 'kept');
  expect((await objects('pvc', `pymcp.installation=${installation.id},pymcp.session`))[0]?.metadata.name).toBe(
    pooled?.metadata.name,
  );

  const second = await installation.serve({ env: { PYMCP_STATE_DIR: folderWith() } });
  expect((await second.in('s').python('1')).error.code).toBe('session_held');
  await first.client.close();
  await expect.poll(() => second.in('s').read('f'), PATIENT).toBe('kept');
  await second.in('s').must('delete_session', { confirm: true });
  await expect.poll(() => objects('pvc', `pymcp.installation=${installation.id},pymcp.session`), PATIENT).toEqual([]);
});

test.each<[string, Fields, Fields, string, string]>([
  [
    'cannot be scheduled',
    { PYMCP_KUBERNETES_STORAGE_CLASS: 'absent' },
    { sessions: { queue_secs: 3 } },
    'at_capacity',
    'unbound',
  ],
  ['has an image that cannot be had', { PYMCP_IMAGE: '127.0.0.1:1/absent:1' }, {}, 'image_missing', 'absent:1'],
  ['is over the quota', { PYMCP_MEMORY_MB: '900000' }, {}, 'at_capacity', 'quota'],
])('a pod that %s gets a clear result, and leaves nothing', async (_, env, policy, code, cause) => {
  const installation = new Installation({ ...NO_POOL, ...env }, policy);
  const result = await (await installation.serve()).python('1');
  expect(result.error).toMatchObject({ code, message: expect.stringContaining(cause) });
  await expect.poll(() => own(installation, 'pods,pvc'), PATIENT).toEqual([]);
});

test.each([-3600, 3600])(
  'a server whose clock is off by %i s keeps its session while it lives, and no longer',
  async (secs) => {
    const shift = `const Real = Date; globalThis.Date = class extends Real {
    constructor(...args) { super(...(args.length ? args : [Date.now()])); }
    static now() { return Real.now() + ${secs * 1000}; }
    static [Symbol.hasInstance](value) { return value instanceof Real; }
  };`;
    const installation = new Installation(NO_POOL);
    const env = { NODE_OPTIONS: `--require ${join(folderWith({ 'clock.cjs': shift }), 'clock.cjs')}` };
    const skewed = await installation.start({ env });
    await skewed.agent.in('s').write('f', 'kept');
    const other = (await installation.serve()).in('s');
    expect((await other.call('read_file', { path: 'f' })).error.code).toBe('session_held');
    process.kill(skewed.pid, 'SIGKILL');
    await expect.poll(() => other.read('f'), PATIENT).toBe('kept');
  },
);

test('an eviction is named, and the next call recovers', async () => {
  const installation = new Installation(NO_POOL);
  const agent = await installation.serve();
  const call = agent.python("import time; open('f', 'w').close(); time.sleep(99)");
  await expect.poll(() => exists(agent, 'f'), PATIENT).toBe(true);
  const name = (await own(installation))[0]?.metadata.name;
  const file = join(installation.folder, 'eviction.json');
  writeFileSync(file, JSON.stringify({ apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } }));
  await kubectl('create', '--raw', `/api/v1/namespaces/pymcp/pods/${name}/eviction`, '-f', file);
  expect((await call).error).toMatchObject({ code: 'sandbox_lost', message: expect.stringContaining('evicted') });
  expect(await exists(agent, 'f')).toBe(true);
});

test('a killed server leaves no pod running, not even one that it never reached, and the next sweeps them', async () => {
  const installation = new Installation(NO_POOL);
  const { agent, pid } = await installation.start();
  await agent.python('sum(range(10**12))', { background: true });
  const unanswered = agent.python('1', { session: 'new' }).catch(() => {});
  await expect.poll(() => own(installation), { interval: 10 }).toHaveLength(2);
  process.kill(pid, 'SIGKILL');
  await unanswered;
  const phases = async () =>
    (await own(installation)).map(({ status }) => status.phase).sort((a, b) => a.localeCompare(b));
  await expect.poll(phases, PATIENT).toEqual(['Failed', 'Succeeded']);
  await (await installation.serve()).must('list_sessions');
  await expect
    .poll(
      async () => [
        await own(installation),
        (await own(installation, 'pvc')).length,
        (await own(installation, 'leases')).length,
      ],
      PATIENT,
    )
    .toEqual([[], 1, 1]);
});

test('after the API server restarts, which also expires every watch, calls work and files are there', async () => {
  const installation = new Installation(NO_POOL);
  const agent = await installation.serve();
  await agent.write('f', 'kept');
  // The revision moves on, so that the restarted server cannot resume the old watches.
  await kubectl('label', '--overwrite', 'namespace/pymcp', `moved=${Date.now()}`);
  const pid = () => Number(readFileSync(clusterFile('api.pid'), 'utf8'));
  const before = pid();
  process.kill(before, 'SIGKILL');
  await expect.poll(pid).not.toBe(before);
  await expect.poll(() => agent.read('f'), PATIENT).toBe('kept');
  expect(await agent.in('another').value('1+1')).toBe(2);
});
