import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type Docker from 'dockerode';
import { packagePath } from '../src/base/package.ts';
import type { Fields } from '../test/support/agent.ts';
import { folderWith } from '../test/support/cleanup.ts';
import { containersOf } from '../test/support/engine.ts';
import { PYMCP } from '../test/support/installation.ts';
import { benchInstallation, DEFAULT_POOL, SETTLE_MS } from './installation.ts';
import { dockerRun, idleBare } from './bare.ts';
import { ADDITION, connect, type Peer, pymcp } from './client.ts';
import { check, interleave, type Row, row } from './measure.ts';

type Cost = { memory: number; cpu: number };

const PLOT = "import pandas as pd, matplotlib.pyplot as plt\ndf = pd.DataFrame({'a': range(9)}); df.plot()\n";

export async function sessions(): Promise<Row[]> {
  const [pooled, unpooled] = [await pymcp(DEFAULT_POOL), await pymcp()];
  const first = (peer: Peer, code: string, isRight: (result: Fields) => unknown) => async () => {
    const began = performance.now();
    const result = await peer.call('execute_python', { session: 'new', code });
    const ms = performance.now() - began;
    check(isRight(result), result);
    // Idle sandboxes would fill the machine, and slow each round more than the last.
    await peer.call('delete_session', { session: result.session, confirm: true });
    await sleep(peer === pooled ? SETTLE_MS : 0);
    return ms;
  };
  await sleep(SETTLE_MS);
  const seen = await interleave(15, {
    pooled: first(pooled, ADDITION, ({ stdout }) => stdout === '2\n'),
    plot: first(pooled, `${PLOT}print(df)`, ({ images }) => images.length),
    run: () => dockerRun(ADDITION),
    unpooled: first(unpooled, ADDITION, ({ stdout }) => stdout === '2\n'),
    runPlot: () => dockerRun(`${PLOT}plt.savefig('/tmp/a.png'); print(df)`),
  });
  return [
    row('First result in a new session, from the pool', seen.pooled, '`docker run`', seen.run, { faster: 50 }),
    row('The same with an empty pool', seen.unpooled, '`docker run`', seen.run, { times: 1.3 }),
    row('First pandas table and plot in a new session', seen.plot, 'The same code by `docker run`', seen.runPlot, {
      faster: 5,
    }),
  ];
}

export async function server(): Promise<Row[]> {
  const installation = benchInstallation();
  const tools = JSON.stringify(await (await installation.serve({ era: 'older' })).client.listTools());
  const listing = join(folderWith({ 'tools.json': tools }), 'tools.json');
  const toListing = async (start: () => Promise<Peer>) => {
    const began = performance.now();
    const peer = await start();
    const ms = performance.now() - began;
    await peer.close();
    return ms;
  };
  const seen = await interleave(15, {
    ours: () => toListing(() => connect(process.execPath, [PYMCP, 'serve'], installation.env, true)),
    empty: () =>
      toListing(() =>
        connect(process.execPath, [packagePath('bench/peers/floor.js'), listing], installation.env, true),
      ),
  });
  return [
    row(
      'Server start to `tools/list`',
      seen.ours,
      'A server on the same SDK that only lists the same tools',
      seen.empty,
      { times: 1.3 },
    ),
  ];
}

export async function memory(): Promise<Row[]> {
  const [plain, data] = [await costOfPooled(ADDITION), await costOfPooled(PLOT)];
  const bare = await Promise.all(plain.map(async () => costOf(await idleBare())));
  const of = (costs: Cost[], key: keyof Cost): number[] => costs.map((cost) => cost[key]);
  const [work, beside] = ['Host memory of an idle session from the pool', 'A bare Python container'];
  return [
    row(work, of(plain, 'memory'), 'A fixed bound', [40], { times: 1 }, 'MB'),
    row(work, of(plain, 'memory'), beside, of(bare, 'memory'), undefined, 'MB'),
    row(`${work}, after a pandas plot`, of(data, 'memory'), beside, of(bare, 'memory'), undefined, 'MB'),
    row('CPU time of an idle session', of(plain, 'cpu'), beside, of(bare, 'cpu'), { times: 1.5 }, 'ms/s'),
  ];
}

/** Of three sessions that have run this code, each in a sandbox that the pool had time to prepare. */
async function costOfPooled(code: string): Promise<Cost[]> {
  const installation = benchInstallation(DEFAULT_POOL);
  const ours = await pymcp({}, installation);
  let taken: Docker.Container[] = [];
  for (let count = 0; count < 3; count++) {
    await sleep(SETTLE_MS);
    taken = await containersOf(installation.id);
    await ours.call('execute_python', { session: 'new', code });
  }
  await sleep(SETTLE_MS);
  return Promise.all(taken.map(costOf)).finally(ours.close);
}

/** Memory as `docker stats` shows it: the use of its cgroup, without files that the kernel could drop. */
async function costOf(container: Docker.Container): Promise<Cost> {
  const before = await container.stats({ stream: false });
  await sleep(5000);
  const {
    memory_stats: { usage, stats },
    cpu_stats,
    read,
  } = await container.stats({ stream: false });
  const cpu =
    (cpu_stats.cpu_usage.total_usage - before.cpu_stats.cpu_usage.total_usage) /
    (Date.parse(read) - Date.parse(before.read)) /
    1000;
  return { memory: (usage - (stats.total_inactive_file ?? stats.inactive_file)) / 2 ** 20, cpu };
}

export function peakMegabytes(pid: number): number {
  return Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0) / 1024;
}
