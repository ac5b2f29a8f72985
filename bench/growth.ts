import { setTimeout as sleep } from 'node:timers/promises';
import type { Fields } from '../test/support/agent.ts';
import { containersOf } from '../test/support/engine.ts';
import { benchInstallation } from './installation.ts';
import { ADDITION, addition, type Peer, pymcp } from './client.ts';
import { interleave, percentile, type Row, row, timed } from './measure.ts';

/** Time and memory at ten times the size. A cost that follows the work is 10 times; the rest is for noise. */
const LINEAR = { times: 12 };

export async function growth(): Promise<Row[]> {
  const ours = await pymcp();
  const python = (code: string, more: Fields = {}) => ours.call('execute_python', { code, wait_secs: 55, ...more });
  const inNewSession = async (prepare: string, work: (session: string) => Promise<unknown>) => {
    const { session } = await python(prepare, { session: 'new' });
    const ms = await timed(() => work(session));
    const { usage } = await ours.call('inspect_session', { session });
    await ours.call('delete_session', { session, confirm: true });
    return [ms, usage.memory_mb];
  };
  const works: [string, number, (size: number) => Promise<number[]>][] = [
    [
      'lines of code',
      3000,
      (size) => inNewSession('x = 0', (session) => python(`import os\n${'x += 1\n'.repeat(size)}`, { session })),
    ],
    [
      'lines of output',
      100_000,
      (size) => inNewSession('', (session) => python(`for n in range(${size}): print(n)`, { session })),
    ],
    [
      'files written and undone',
      500,
      (size) =>
        inNewSession('', async (session) => {
          await python(`for n in range(${size}): open(str(n), 'w').write(str(n))`, { session });
          await ours.call('undo', { session, confirm: true });
        }),
    ],
    [
      'checkpoints made and undone',
      200,
      (size) =>
        inNewSession('', async (session) => {
          for (let count = 0; count < size; count++)
            await ours.call('write_file', { session, path: 'log', content: `${count}`, confirm: true });
          await ours.call('undo', { session, confirm: true, checkpoint: 1 });
        }),
    ],
  ];
  const rows = [];
  for (const [what, size, work] of works) {
    const memory: number[][] = [[], []];
    const trial = (which: number) => async () => {
      const [ms, megabytes = 0] = await work(size * 10 ** which);
      memory[which]?.push(megabytes);
      return ms;
    };
    const seen = await interleave(3, { usual: trial(0), tenfold: trial(1) });
    const [many, few] = [size * 10, size].map((count) => count.toLocaleString('en'));
    rows.push(row(`${many} ${what}`, seen.tenfold, `${few}`, seen.usual, LINEAR));
    rows.push(row(`${many} ${what}: the sandbox's memory`, memory[1] ?? [], `${few}`, memory[0] ?? [], LINEAR, 'MB'));
  }
  return rows;
}

/** Every twentieth call of the long session changes a file. */
export async function longSession(): Promise<Row[]> {
  const installation = benchInstallation();
  const ours = await pymcp({}, installation);
  const fill = async (session: string, calls: number) => {
    for (let count = 0; count < calls; count++)
      await ours.call('execute_python', {
        session,
        code: count % 20 ? ADDITION : `open('log', 'w').write('${count}')`,
      });
  };
  await fill('long', 20_000);
  await fill('short', 1);
  const resume = (session: string) => async () => {
    await installation.pymcp(['sessions', 'stop', session]);
    return timed(addition(ours, { session }));
  };
  const resumed = await interleave(9, { long: resume('long'), short: resume('short') });
  const warm = await interleave(9, {
    long: [addition(ours, { session: 'long' }), 300],
    short: [addition(ours, { session: 'short' }), 300],
  });
  return [
    row('Resuming a session of 20,000 calls', resumed.long, 'Of one call', resumed.short, { times: 1.2 }),
    row('Warm `print(1+1)` in a session of 20,000 calls', warm.long, 'In a new one', warm.short, { times: 1.2 }),
  ];
}

/** For the turns without them, the idle sandboxes are frozen, and the call goes to a server that has no other session. */
export async function crowd(): Promise<Row[]> {
  const installation = benchInstallation({ PYMCP_MAX_SESSIONS: '200', PYMCP_IDLE_SECS: '3600' });
  const [crowded, lonely] = [await pymcp({}, installation), await pymcp()];
  for (let count = 0; count < 100; count++) await addition(crowded, { session: 'new' })();
  const idle = await containersOf(installation.id);
  const turn = (peer: Peer, action: 'pause' | 'unpause') => async () => {
    for (const container of idle) await container[action]();
    await sleep(2000);
    return percentile((await interleave(1, { call: [addition(peer), 1000] })).call);
  };
  const seen = await interleave(9, { alone: turn(lonely, 'pause'), beside: turn(crowded, 'unpause') });
  return [row('Warm `print(1+1)` beside 100 idle sessions', seen.beside, 'Alone', seen.alone, { times: 1.2 })];
}
