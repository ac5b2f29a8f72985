// What lasting variables cost: each row is beside the same work with saving off, or with plain pickle.
import { setTimeout as sleep } from 'node:timers/promises';
import { containersOf } from '../test/support/engine.ts';
import type { Env } from '../test/support/installation.ts';
import { type Peer, pymcp } from './client.ts';
import { benchInstallation } from './installation.ts';
import { check, interleave, percentile, type Row, row, timed } from './measure.ts';

const OFF = { PYMCP_KEEP_VARIABLES: 'false' };
const ARRAYS = 'import numpy as np; arrays = [np.random.rand(6_553_600) for _ in range(10)]';
const SAVING_OFF = 'With saving off';

async function side(env: Env, setup: string) {
  const installation = benchInstallation(env);
  const peer = await pymcp({}, installation);
  await peer.call('execute_python', { code: `${setup}\nn = 0`, wait_secs: 600 });
  const [container] = await containersOf(installation.id);
  const cpuMs = async () =>
    ((await container?.stats({ stream: false, 'one-shot': true }))?.cpu_stats.cpu_usage.total_usage ?? 0) / 1e6;
  const call = async () =>
    check((await peer.call('execute_python', { code: 'n += 1; print(2)' })).stdout === '2\n', 'a call');
  return { installation, peer, cpuMs, call };
}

/** The preview of a rewind waits for the save. */
const saved = (peer: Peer) => peer.call('undo', { variables: true, dry_run: true, wait_secs: 600 });

async function warmCalls(setup: string, beside: string): Promise<Row[]> {
  const [on, off] = [await side({}, setup), await side(OFF, setup)];
  await saved(on.peer);
  const bursts = await interleave(8, {
    on: [on.call, 200],
    off: [off.call, 200],
    rest: async () => {
      await saved(on.peer);
    },
  });
  const paced = { on: [] as number[], off: [] as number[] };
  const cpu = { on: 0, off: 0 };
  const [rounds, calls] = [3, 8];
  for (let round = 0; round < rounds; round++) {
    for (const [name, each] of [
      ['on', on],
      ['off', off],
    ] as const) {
      const before = await each.cpuMs();
      for (let count = 0; count < calls; count++) {
        paced[name].push(await timed(each.call));
        await sleep(1000);
      }
      if (name === 'on') await saved(on.peer);
      cpu[name] += ((await each.cpuMs()) - before) / (rounds * calls);
    }
  }
  await Promise.all([on.peer.close(), off.peer.close()]);
  return [
    row(`Saving variables: a warm call${beside}, back to back`, bursts.on, SAVING_OFF, bursts.off, { times: 1.1 }),
    row(`Saving variables: a warm call${beside}, a second after the last`, paced.on, SAVING_OFF, paced.off, {
      times: 1.1,
    }),
    row(
      `Saving variables: the sandbox's CPU time for that call and second${beside}`,
      [cpu.on],
      SAVING_OFF,
      [cpu.off],
      undefined,
    ),
  ];
}

async function resume(): Promise<Row[]> {
  const { installation, peer, call } = await side(
    {},
    `${ARRAYS}\nimport pickle; pickle.dump(arrays, open('plain', 'wb'), 5)`,
  );
  const history = async () => (await peer.call('inspect_session')).usage.history_mb as number;
  await saved(peer);
  const before = await history();
  for (let count = 0; count < 50; count++) await call().then(() => saved(peer));
  const added = (await history()) - before;
  const { session } = await peer.call('list_directory');
  const cpu = { saved: [] as number[], plain: [] as number[], start: [] as number[] };
  const afterStop = (name: keyof typeof cpu, args: object) => async () => {
    await installation.pymcp(['sessions', 'stop', session]);
    const ms = await timed(async () => check((await peer.call('execute_python', args)).result === '10', args));
    const [container] = await containersOf(installation.id);
    cpu[name].push(
      ((await container?.stats({ stream: false, 'one-shot': true }))?.cpu_stats.cpu_usage.total_usage ?? 0) / 1e6,
    );
    return ms;
  };
  const plain = { code: "import pickle; len(pickle.load(open('plain', 'rb')))", mode: 'subprocess' };
  const times = await interleave(3, {
    saved: afterStop('saved', { code: 'len(arrays)' }),
    plain: afterStop('plain', plain),
    start: afterStop('start', { code: '10', mode: 'subprocess' }),
  });
  const pastStart = (all: typeof cpu, name: keyof typeof cpu) => [percentile(all[name]) - percentile(all.start)];
  const [work, beside] = ["Resuming 500 MB of arrays, past the sandbox's start", '`pickle.load` of them'];
  return [
    row(work, pastStart(times, 'saved'), beside, pastStart(times, 'plain'), { times: 1.5 }),
    row(`${work}: CPU time`, pastStart(cpu, 'saved'), beside, pastStart(cpu, 'plain'), undefined),
    row('What 50 calls beside 500 MB of arrays add to the history', [added], 'A fixed bound', [10], { times: 1 }, 'MB'),
  ];
}

export async function variables(): Promise<Row[]> {
  return [...(await warmCalls('', '')), ...(await warmCalls(ARRAYS, ' beside 500 MB')), ...(await resume())];
}
