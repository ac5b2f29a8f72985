// `npm run bench:density -- RUNTIME...` finds how many sessions fit on this machine, and rewrites that table.
import { readFileSync, writeFileSync } from 'node:fs';
import { freemem, totalmem } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { withSection } from '../scripts/sections.ts';
import { packagePath } from '../src/base/package.ts';
import { MB } from '../src/base/text.ts';
import { cleanUp } from '../test/support/cleanup.ts';
import { engine } from '../test/support/engine.ts';
import { ADDITION, addition, pymcp } from './client.ts';
import { DEFAULT_POOL, SETTLE_MS } from './installation.ts';
import { check, machineCpuMs, percentile, timed } from './measure.ts';
import { figure } from './report.ts';
import { llmSandbox } from './work/sides.ts';

type Session = () => Promise<void>;

interface Step {
  sessions: number;
  slowMs: number;
  cores: number;
  megabytes: number;
}

const PAGE = 'docs/performance.md';
const COUNTS = [1, 10, 20, 30, 45, 70, 100, 200, 300, 400, 500, 600];
const [PERIOD_MS, ROUNDS, BOUND_MS] = [10_000, 3, 100];
/** A first call this slow means that the cores are full. Each further session would take longer still to open. */
const FULL_MS = 10_000;

/** The sessions' turns are spread evenly, and none waits for another's answer. */
async function slowCalls(sessions: Session[]): Promise<number> {
  const turns = Array.from({ length: ROUNDS }, () => sessions).flat();
  const waits = turns.map((call, at) => sleep((at * PERIOD_MS) / sessions.length).then(() => timed(call)));
  return percentile(await Promise.all(waits), 0.95);
}

/** Each thread takes a process id, and the engine needs some more to stop the sandboxes. */
function hasRoom(): boolean {
  const threads = Number(/\/(\d+)/.exec(readFileSync('/proc/loadavg', 'utf8'))?.[1]);
  return freemem() > totalmem() / 10 && threads < 0.75 * Number(readFileSync('/proc/sys/kernel/pid_max', 'utf8'));
}

/** Adds sessions until the calls are too slow, or the machine is nearly full. */
async function fill(open: (name: string) => Promise<Session>): Promise<Step[]> {
  const [sessions, steps, free] = [[] as Session[], [] as Step[], freemem()];
  for (const count of COUNTS) {
    while (sessions.length < count) {
      if (!hasRoom()) return steps;
      const session = await open(`number-${sessions.length}`);
      const slowMs = await timed(session);
      sessions.push(session);
      if (slowMs > FULL_MS) return [...steps, { sessions: sessions.length, slowMs, cores: 0, megabytes: 0 }];
    }
    await sleep(SETTLE_MS);
    const [began, cpu] = [performance.now(), machineCpuMs()];
    const slowMs = await slowCalls(sessions);
    const cores = (machineCpuMs() - cpu) / (performance.now() - began);
    steps.push({ sessions: count, slowMs, cores, megabytes: (free - freemem()) / MB });
    console.log(steps.at(-1));
    if (slowMs >= BOUND_MS) break;
  }
  return steps;
}

function line(side: string, steps: Step[]): string {
  const [fits, fails] = [steps.findLast(({ slowMs }) => slowMs < BOUND_MS), steps.find((s) => s.slowMs >= BOUND_MS)];
  const there = fits
    ? [`${figure(fits.slowMs)} ms`, figure(fits.cores), `${figure(fits.megabytes / 1024)} GB`]
    : ['', '', ''];
  const next = fails
    ? `${figure(fails.slowMs)} ms with ${fails.sessions}`
    : 'Not tried: memory, process ids or steps ran out';
  return `| ${[side, fits?.sessions ?? 0, ...there, next].join(' | ')} |`;
}

async function ours(runtime: string): Promise<Step[]> {
  const peer = await pymcp({ ...DEFAULT_POOL, PYMCP_RUNTIME: runtime, PYMCP_MAX_SESSIONS: '1000' });
  const names: string[] = [];
  const steps = await fill(async (session) => (names.push(session), addition(peer, { session })));
  // The client kills a server that takes seconds to stop, and all its sandboxes would then end at once.
  for (const session of names.reverse()) await peer.call('delete_session', { session, confirm: true });
  return steps;
}

function theirs(runtime: string): Promise<Step[]> {
  return fill(async () => {
    const side = await llmSandbox(runtime);
    return async () => check((await side(ADDITION)) === '2\n', 'llm-sandbox');
  });
}

const lines = [
  '| | Sessions that fit | 95th percentile | Busy cores | Memory | The next step |',
  '|---|--:|--:|--:|--:|---|',
];
for (const runtime of process.argv.length > 2 ? process.argv.slice(2) : [(await engine()).runtime])
  lines.push(
    line(`pymcp, \`${runtime}\``, await ours(runtime).finally(cleanUp)),
    line(`llm-sandbox, \`${runtime}\``, await theirs(runtime).finally(cleanUp)),
  );
writeFileSync(packagePath(PAGE), withSection(PAGE, 'density', lines.join('\n')));
