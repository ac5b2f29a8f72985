import { setTimeout as sleep } from 'node:timers/promises';
import { ADDITION, addition, pymcp } from './client.ts';
import { check, interleave, type Row, row, timed, untilQuiet } from './measure.ts';

const filled = (count: number): string =>
  `import os\nfor n in range(${count}): os.makedirs(f'{n % 100}', exist_ok=True); open(f'{n % 100}/{n}', 'w').write(str(n))`;
const LONG = { timeout_secs: 300, wait_secs: 300 };

export async function undo(): Promise<Row[]> {
  const ours = await pymcp();
  await ours.call('execute_python', { session: 'many', code: filled(30_000), ...LONG });
  const editAndUndo = (session: string) => async () => {
    await ours.call('execute_python', { session, code: "open('edited', 'a').write('line')" });
    await sleep(1000);
    return timed(async () =>
      check((await ours.call('undo', { session, confirm: true })).changes.counts.deleted === 1, session),
    );
  };
  const seen = await interleave(9, { many: editAndUndo('many'), empty: editAndUndo('empty') });
  return [row('Undoing one edit among 30,000 files', seen.many, 'In an empty workspace', seen.empty, { times: 3 })];
}

export async function dry(): Promise<Row[]> {
  const ours = await pymcp();
  const code = `${filled(10_000)}\nimport numpy as np; arrays = [np.random.rand(6_553_600) for _ in range(10)]`;
  await ours.call('execute_python', { code, ...LONG });
  const fork = `os.waitpid(os.fork() or ${ADDITION} or os.sys.stdout.flush() or os._exit(0), 0)`;
  const rested = (work: () => Promise<void>) => async () => (await untilQuiet(), timed(work));
  const seen = await interleave(9, {
    dry: rested(addition(ours, { dry_run: true })),
    fork: rested(addition(ours, { code: fork })),
  });
  const work = 'A dry run beside 500 MB of variables and 10,000 files';
  return [row(work, seen.dry, 'A call that runs it in a bare fork', seen.fork, { times: 3 })];
}
