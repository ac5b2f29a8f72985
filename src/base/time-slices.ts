import { setImmediate as nextTurn } from 'node:timers/promises';

const SLICE_MS = 5;

/** For long work on a caller's input. Await the result often: it lets other callers in once a slice is used up. */
export function timeSlices(): () => Promise<void> | undefined {
  let due = performance.now() + SLICE_MS;
  return () => {
    if (performance.now() < due) return undefined;
    return nextTurn().then(() => {
      due = performance.now() + SLICE_MS;
    });
  };
}
