import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export interface Row {
  work: string;
  beside: string;
  ours: number;
  theirs: number;
  unit: 'ms' | 'KB' | 'MB' | 'MB/s' | 'ms/s' | 'a minute';
  /** `times` bounds ours over theirs from above, `share` from below, and `faster` theirs over ours from below. */
  target: { times: number } | { share: number } | { faster: number } | undefined;
}

/** Gives its own figure, or nothing to be timed from outside. */
export type Trial = () => Promise<number | void>;

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** Takes turns between the trials, so that a change in the machine's mood hits all of them. A turn can be a burst. */
export async function interleave<K extends string>(
  rounds: number,
  trials: Record<K, Trial | [Trial, burst: number]>,
): Promise<Record<K, number[]>> {
  const entries = Object.entries<Trial | [Trial, number]>(trials);
  const samples = Object.fromEntries(entries.map(([name]): [string, number[]] => [name, []]));
  // The first round warms up, and is not counted.
  for (let round = -1; round < rounds; round++) {
    for (const [name, entry] of entries) {
      const [trial, burst] = Array.isArray(entry) ? entry : [entry, 1];
      for (let count = 0; count < burst; count++) {
        const began = performance.now();
        const figure = (await trial()) ?? performance.now() - began;
        if (round >= 0) samples[name]?.push(figure);
      }
    }
  }
  return samples as Record<K, number[]>;
}

/** Hundredths of a second: user, nice, system, idle, waiting, two of interrupts, and stolen. */
function ticks(): number[] {
  return existsSync('/proc/stat') ? readFileSync('/proc/stat', 'utf8').split(/\s+/).slice(1, 9).map(Number) : [];
}

/** Of every process, so that no work can hide in the engine or the background. */
export function machineCpuMs(): number {
  return [0, 1, 2, 5, 6].reduce((sum, column) => sum + (ticks()[column] ?? 0) * 10, 0);
}

/** Until a third of a core has been enough for a second, or for 15 s. */
export async function untilQuiet(): Promise<void> {
  for (let [look, quiet] = [0, 0]; look < 60 && quiet < 4; look++) {
    const before = machineCpuMs();
    await sleep(250);
    quiet = machineCpuMs() - before < 90 ? quiet + 1 : 0;
  }
}

/** The result gives the share of the CPU's time that a virtual machine's host has kept from it since this call. */
export function watchStolenTime(): () => number {
  const before = ticks();
  return () => {
    const spent = ticks().map((now, column) => now - (before[column] ?? 0));
    return (spent.at(-1) ?? 0) / spent.reduce((sum, each) => sum + each, 1);
  };
}

export function percentile(samples: number[], share = 0.5): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil(samples.length * share) - 1] ?? Number.NaN;
}

/** A row of two medians. */
export function row(
  work: string,
  ours: number[],
  beside: string,
  theirs: number[],
  target: Row['target'],
  unit: Row['unit'] = 'ms',
): Row {
  return { work, beside, ours: percentile(ours), theirs: percentile(theirs), unit, target };
}

export function check(condition: unknown, what: unknown): void {
  if (!condition) throw new Error(`A trial went wrong: ${JSON.stringify(what)?.slice(0, 1000)}`);
}
