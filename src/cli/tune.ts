import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** The heap is small, so the buffers of a transfer would bring on a full collection for every 25 MB. */
export function tuneForTransfers(): void {
  setFlagsFromString('--heap-growing-percent=300');
}

/** Fits Node to a server's work. */
export function tuneNode(): void {
  tuneForTransfers();
  globalThis.gc ??= (() => {
    setFlagsFromString('--expose-gc');
    globalThis.gc = runInNewContext('gc') as NodeJS.GCFunction;
    globalThis.gc();
  }) as NodeJS.GCFunction;
  // A call runs through much code, and each piece only once. Node 20 would interpret it for tens of thousands of calls,
  // where an agent makes hundreds. With a yet smaller budget, the optimiser takes the CPU from the first few calls.
  // Later releases have a quicker compiler of their own.
  if (!process.versions.v8.startsWith('11.')) return;
  for (const flag of ['--always-sparkplug', '--no-lazy-feedback-allocation', '--interrupt-budget=24000'])
    setFlagsFromString(flag);
}
