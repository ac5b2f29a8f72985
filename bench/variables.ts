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

const SMALL = 'n += 1; print(2)';

async function side(env: Env, setup: string, code = SMALL) {
  const installation = benchInstallation(env);
  const peer = await pymcp({}, installation);
  await peer.call('execute_python', { code: `${setup}\nn = 0`, wait_secs: 600 });
  const [container] = await containersOf(installation.id);
  const cpuMs = async () =>
    ((await container?.stats({ stream: false, 'one-shot': true }))?.cpu_stats.cpu_usage.total_usage ?? 0) / 1e6;
  const call = async () => check((await peer.call('execute_python', { code })).stdout === '2\n', 'a call');
  return { installation, peer, cpuMs, call };
}

/** The preview of a rewind waits for the save. */
const saved = (peer: Peer) => peer.call('undo', { variables: true, dry_run: true, wait_secs: 600 });

async function warmCalls(setup: string, code: string, call: string, cpuTimes?: number): Promise<Row[]> {
  const [on, off] = [await side({}, setup, code), await side(OFF, setup, code)];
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
      cpu[name] += ((await each.cpuMs()) - before) / (rounds * calls);
    }
  }
  await Promise.all([on.peer.close(), off.peer.close()]);
  return [
    row(`Saving variables: ${call}, back to back`, bursts.on, SAVING_OFF, bursts.off, { times: 1.1 }),
    row(`Saving variables: ${call}, a second after the last`, paced.on, SAVING_OFF, paced.off, { times: 1.1 }),
    row(
      `Saving variables: the sandbox's CPU time for ${call}, and that second`,
      [cpu.on],
      SAVING_OFF,
      [cpu.off],
      cpuTimes ? { times: cpuTimes } : undefined,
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
  return [
    ...(await warmCalls('', 'print(2)', 'a call that changes nothing', 1.2)),
    ...(await warmCalls(ARRAYS, SMALL, 'a small call beside 500 MB', 2)),
    ...(await warmCalls(ARRAYS, 'n = np.arange(3); print(2)', 'a call of numpy beside 500 MB', 2)),
    ...(await resume()),
  ];
}
