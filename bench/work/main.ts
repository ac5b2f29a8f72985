// `npm run bench:work -- RUNTIME...` runs the workloads under each runsc, and rewrites their table and picture.
// `ONLY=TEXT` measures the workloads with that in their name beside the bare loop, and writes nothing.
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { withSection } from '../../scripts/sections.ts';
import { packagePath } from '../../src/base/package.ts';
import { cleanUp } from '../../test/support/cleanup.ts';
import { engine } from '../../test/support/engine.ts';
import { machineCpuMs, timed, untilQuiet } from '../measure.ts';
import { chart, type Measured, type Run, tables } from './report.ts';
import { inContainer, llmSandbox, ours, type Side } from './sides.ts';
import { type Workload, WORKLOADS } from './workloads.ts';

const PAGE = 'docs/performance.md';
const PAUSE_MS = 1000;
const { ONLY } = process.env;
const runtimes = process.argv.length > 2 ? process.argv.slice(2) : [(await engine()).runtime];

async function measure(open: () => Promise<Side>, workload: Workload, paced: boolean): Promise<Run> {
  const side = await open();
  await untilQuiet();
  await side(workload.setup);
  await untilQuiet();
  const [run, cpu] = [{ calls: [] as number[], printed: '' }, machineCpuMs()];
  for (const code of workload.calls.slice(0, paced ? workload.paced : undefined)) {
    run.calls.push(await timed(async () => (run.printed += await side(code))));
    if (paced) await sleep(PAUSE_MS);
  }
  await untilQuiet();
  const cpuMs = machineCpuMs() - cpu;
  await side.close();
  await cleanUp();
  return { ...run, cpuMs };
}

const all: Measured[] = [];
try {
  for (const workload of WORKLOADS.filter(({ name }) => name.includes(ONLY ?? '')))
    for (const paced of [true, false]) {
      const printed = new Set<string>();
      const of = async (name: string, open: () => Promise<Side>): Promise<Run> => {
        const run = await measure(open, workload, paced);
        const calls = run.calls.slice(0, 12).map(Math.round).join(' ');
        console.log(`${workload.name}, ${paced ? 'paced' : 'back to back'}, ${name}: ${calls}; CPU ${run.cpuMs}`);
        if (printed.add(run.printed.replace(/\s/g, '')).size > 1) {
          console.error(`${name} did not print what the others did:`, printed);
          process.exitCode = 1;
        }
        return run;
      };
      const underRunsc = [];
      for (const runtime of runtimes)
        underRunsc.push({
          runtime,
          ours: await of(`pymcp under ${runtime}`, () => ours(runtime)),
          bare: await of(runtime, () => inContainer('bare', runtime)),
        });
      if (ONLY !== undefined) continue;
      const runc = await of('runc', () => inContainer('bare', 'runc'));
      const jupyter = await of('Jupyter', () => inContainer('jupyter', 'runc'));
      const llm = await of('llm-sandbox', () => llmSandbox(runtimes.at(-1) ?? ''));
      all.push({ workload, paced, underRunsc, runc, jupyter, llm });
    }
} finally {
  await cleanUp();
}
if (ONLY === undefined) {
  writeFileSync(packagePath(PAGE), withSection(PAGE, 'work', tables(all)));
  writeFileSync(packagePath('docs/performance.svg'), chart(all));
}
