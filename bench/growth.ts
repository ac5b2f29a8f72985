import type { Fields } from '../test/support/agent.ts';
import { addition, pymcp } from './client.ts';
import { interleave, type Row, row, timed } from './measure.ts';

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

export async function crowd(): Promise<Row[]> {
  const ours = await pymcp({ PYMCP_MAX_SESSIONS: '200' });
  const alone = await interleave(10, { call: [addition(ours), 300] });
  for (let count = 0; count < 100; count++) await addition(ours, { session: 'new' })();
  const beside = await interleave(10, { call: [addition(ours), 300] });
  return [row('Warm `1+1` beside 100 idle sessions', beside.call, 'Alone, just before', alone.call, { times: 1.2 })];
}
