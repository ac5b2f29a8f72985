import { setFlagsFromString } from 'node:v8';

/** Fits Node to a server's work. */
export function tuneNode(): void {
  // The heap is small, so the buffers of a transfer would bring on a full collection for every 25 MB.
  setFlagsFromString('--heap-growing-percent=300');
  // A call runs through much code, and each piece only once. Node 20 would take tens of thousands of calls to optimise
  // it, where an agent makes hundreds. Later releases lack this flag, and have a quicker compiler of their own.
  if (process.versions.v8.startsWith('11.')) setFlagsFromString('--interrupt-budget=1000');
}
