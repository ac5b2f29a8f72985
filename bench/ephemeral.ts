import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { createBare, startAttached } from './bare.ts';
import { pymcp } from './client.ts';
import { DEFAULT_POOL } from './installation.ts';
import { check, type Row, row, timed, untilQuiet } from './measure.ts';
import { SNIPPETS } from './work/workloads.ts';

const TURNS = 4;
const CALLS = SNIPPETS.calls.slice(0, Number(process.env.SNIPPETS ?? Infinity));

/** As `docker run --rm`, which returns when the container has gone. */
async function dockerRun(code: string): Promise<void> {
  const container = await createBare(code);
  check((await text(await startAttached(container))).startsWith('\x01'), code);
  await container.remove({ force: true });
}

/** The sides take turns at a quarter of the snippets each. */
export async function ephemeral(): Promise<Row[]> {
  const servers = [await pymcp(DEFAULT_POOL), await pymcp()].map(
    (peer) => async (code: string) =>
      check((await peer.call('execute_python', { code, ephemeral: true })).stdout, code),
  );
  const rows = [];
  for (const atOnce of [1, 4]) {
    const sides = [...servers, dockerRun].map((run) => ({ run, ms: 0 }));
    for (let turn = 0; turn < TURNS; turn++)
      for (const side of sides) {
        const calls = CALLS.filter((_, at) => at % TURNS === turn);
        await untilQuiet();
        side.ms += await timed(() => pLimit(atOnce).map(calls, side.run));
      }
    const [ours = [], without = [], docker = []] = sides.map(({ ms }) => [(CALLS.length * 60_000) / ms]);
    const work = `${CALLS.length} ephemeral snippets, ${atOnce} at a time`;
    rows.push(
      row(work, ours, '`docker run --rm`', docker, { share: 1.3 }, 'a minute'),
      row(work, ours, 'With the pool off', without, { share: 1 }, 'a minute'),
    );
  }
  return rows;
}
