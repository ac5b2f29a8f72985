import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type Docker from 'dockerode';
import { packagePath } from '../src/base/package.ts';
import type { Fields } from '../test/support/agent.ts';
import { folderWith } from '../test/support/cleanup.ts';
import { containersOf } from '../test/support/engine.ts';
import { PYMCP } from '../test/support/installation.ts';
import { benchInstallation } from './installation.ts';
import { dockerRun, idleBare } from './bare.ts';
import { ADDITION, addition, connect, type Peer, pymcp } from './client.ts';
import { check, interleave, type Row, row } from './measure.ts';

// Long enough for the pool to fill and preload.
const SETTLE_MS = 6000;
const PLOT = "import pandas as pd, matplotlib.pyplot as plt\ndf = pd.DataFrame({'a': range(9)}); df.plot()\n";

export async function sessions(): Promise<Row[]> {
  const [pooled, unpooled] = [await pymcp({ PYMCP_POOL_SIZE: '1' }), await pymcp()];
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
  const installation = benchInstallation({ PYMCP_PRELOAD: 'none' });
  const ours = await pymcp({}, installation);
  const bare = [];
  for (let count = 0; count < 6; count++) {
    await addition(ours, { session: 'new' })();
    bare.push(await idleBare());
  }
  await sleep(5000);
  const [own, other] = await Promise.all(
    [await containersOf(installation.id), bare].map((all) => Promise.all(all.map(costOf))),
  );
  const compared = (work: string, key: 'memory' | 'cpu', unit: Row['unit']) =>
    row(
      work,
      own?.map((cost) => cost[key]) ?? [],
      'A bare Python container',
      other?.map((cost) => cost[key]) ?? [],
      { times: 1.5 },
      unit,
    );
  return [
    compared('Host memory for an idle session, preloading off', 'memory', 'MB'),
    compared('CPU time of an idle session', 'cpu', 'ms/s'),
  ];
}

/** Memory as `docker stats` shows it: the use of its cgroup, without files that the kernel could drop. */
async function costOf(container: Docker.Container): Promise<{ memory: number; cpu: number }> {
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
