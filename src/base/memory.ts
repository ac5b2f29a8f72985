import { setImmediate as nextTurn } from 'node:timers/promises';
import { MB } from './text.ts';

const LARGE = 2 * MB;

/**
 * For after work on so many bytes. V8 would keep several copies of each large request until its heap has grown manyfold.
 * It takes a turn of its own, and does nothing in a process that has not exposed the collector: see src/cli/tune.ts.
 */
export async function collectAfter(bytes: number): Promise<void> {
  if (bytes < LARGE) return;
  await nextTurn();
  globalThis.gc?.();
  await nextTurn();
}
