import type { Events, ExecutionSample } from './events.ts';

export interface Tally {
  callsByTool: Map<string, number>;
  executionsByStatus: Map<string, number>;
  executions: number;
  /** The latest, oldest first. Percentiles and rates come from these. */
  recent: (ExecutionSample & { number: number; time: number })[];
}

export const RECENT_EXECUTIONS = 1000;

/** Counts since the server started, kept apart by principal. */
export class Metrics {
  readonly started = Date.now();
  readonly #tallies = new Map<string, Tally>();

  subscribe(events: Events): void {
    events
      .on('callEnded', ({ principal, tool }) => increase(this.of(principal).callsByTool, tool))
      .on('executionEnded', (principal, sample) => this.#countExecution(principal, sample));
  }

  of(principal: string): Tally {
    const tally = this.#tallies.get(principal) ?? {
      callsByTool: new Map(),
      executionsByStatus: new Map(),
      executions: 0,
      recent: [],
    };
    this.#tallies.set(principal, tally);
    return tally;
  }

  #countExecution(principal: string, sample: ExecutionSample): void {
    const tally = this.of(principal);
    increase(tally.executionsByStatus, sample.status);
    tally.recent.push({ number: ++tally.executions, time: Date.now(), ...sample });
    if (tally.recent.length > RECENT_EXECUTIONS) tally.recent.shift();
  }
}

function increase(counts: Map<string, number>, key: string): void {
  counts.set(key, (counts.get(key) ?? 0) + 1);
}

export type Percentiles = Record<'p50' | 'p95' | 'p99' | 'max', number>;

/** By nearest rank. */
export function percentiles(values: number[]): Percentiles | undefined {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (share: number): number => sorted[Math.ceil(sorted.length * share) - 1] ?? 0;
  return sorted.length > 0 ? { p50: at(0.5), p95: at(0.95), p99: at(0.99), max: at(1) } : undefined;
}
