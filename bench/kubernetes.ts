// Runs inside the test cluster: `npm run bench:kubernetes`. It rewrites its table in docs/kubernetes.md.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { withSection } from '../scripts/sections.ts';
import { packagePath } from '../src/base/package.ts';
import type { Agent } from '../test/support/agent.ts';
import { atEnd, cleanUp } from '../test/support/cleanup.ts';
import { clusterFile, kubectl, objects } from '../test/support/cluster.ts';
import { connectTo, HttpServer, tokensOf } from '../test/support/http.ts';
import { benchInstallation } from './installation.ts';
import { run } from '../test/support/programs.ts';
import { BARE_LOOP, IMAGE } from './bare.ts';
import { ADDITION } from './client.ts';
import { check, interleave, percentile, row, timed } from './measure.ts';
import { table } from './report.ts';

const call =
  (agent: Agent, name: string, args = {}) =>
  async () =>
    check(!(await agent.client.callTool({ name, arguments: args })).isError, name);
const start = (pool: number) =>
  HttpServer.start(benchInstallation({ PYMCP_TOKENS: tokensOf('ann'), PYMCP_POOL_SIZE: `${pool}` }));

async function floor(): Promise<Agent> {
  const container = {
    name: 'bare',
    image: IMAGE,
    imagePullPolicy: 'Never',
    stdin: true,
    command: ['python3', '-c', BARE_LOOP],
    resources: { limits: { memory: '2Gi' } },
  };
  await kubectl(
    'run',
    'bare',
    `--image=${IMAGE}`,
    `--overrides=${JSON.stringify({ spec: { runtimeClassName: 'gvisor', containers: [container] } })}`,
  );
  await kubectl('wait', '--for=condition=Ready', 'pod/bare');
  const child = spawn(process.execPath, [packagePath('bench/peers/pod-floor.js')], {
    env: { ...process.env, KUBECONFIG: clusterFile('admin.yaml') },
  });
  atEnd(() => child.kill());
  return connectTo(String((await once(child.stdout, 'data'))[0]).trim(), 'none');
}

/** The memory of the processes with this name, or of the pods' cgroups. */
async function megabytes(script: string): Promise<number> {
  return Number(await run('sh', ['-c', script])) / 1024;
}
const resident = (pids: string) =>
  megabytes(`for pid in ${pids}; do cat /proc/$pid/status; done | awk '/^RssAnon/ { sum += $2 } END { print sum }'`);
const ofPods = () =>
  megabytes(
    `awk '/^total_(rss|shmem) / { sum += $2 } END { print sum / 1024 }' /sys/fs/cgroup/memory/$CGROUP/kubepods/memory.stat`,
  );

const [pooled, unpooled] = [await (await start(1)).connect('ann'), await start(0)];
const [cold, bare] = [await unpooled.connect('ann'), await floor()];
const warm = await interleave(10, {
  floor: [call(bare, 'run'), 150],
  ours: [call(pooled, 'execute_python', { code: ADDITION }), 150],
});
const fresh = { code: ADDITION, session: 'new' };
const firstResult = (agent: Agent) => async () => {
  await sleep(6000);
  const began = performance.now();
  const { session } = await agent.must('execute_python', fresh);
  const ms = performance.now() - began;
  await agent.must('delete_session', { session, confirm: true });
  return ms;
};
const starts = await interleave(5, { pooled: firstResult(pooled), cold: firstResult(cold) });
const rows = [
  row('Warm `print(1+1)` over HTTP', warm.ours, 'An HTTP tool with a bare Python loop over attach', warm.floor, {
    times: 2,
  }),
  row(
    'First result in a new session, from the pool',
    starts.pooled,
    "A pod's start: the same with an empty pool",
    starts.cold,
    { faster: 20 },
  ),
];

const SESSIONS = 10;
const sizes = () =>
  Promise.all([ofPods(), resident('$(pgrep -f containerd-shim-runsc)'), resident(`${unpooled.process.pid}`)]);
const before = await sizes();
const ms = await timed(() =>
  Promise.all(Array.from({ length: SESSIONS }, call(cold, 'execute_python', { ...fresh, wait_secs: 600 }))),
);
await sleep(8000);
const [pod, shim, server] = (await sizes()).map((after, at) => ((after - (before[at] ?? 0)) / SESSIONS).toFixed(1));
const stored = async (kind: string) =>
  percentile(
    (await objects(kind, 'pymcp.installation', '--show-managed-fields')).map(
      (each) => JSON.stringify(each).length / 1024,
    ),
  ).toFixed(1);
const text = `${table(rows)}

| With ${SESSIONS} idle sessions | For each |
|---|--:|
| Memory of its pod | ${pod} MB |
| Memory of its containerd shim | ${shim} MB |
| Memory of the server | ${server} MB |
| Its pod, claim and Lease in the API, as JSON | ${await stored('pods')}, ${await stored('pvc')} and ${await stored('leases')} KB |
| Time to start, all asked for at once | ${(ms / SESSIONS / 1000).toFixed(2)} s |`;
console.log(text);
writeFileSync(packagePath('docs/kubernetes.md'), withSection('docs/kubernetes.md', 'bench', text));
await cleanUp();
