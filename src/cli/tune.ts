import { setFlagsFromString } from 'node:v8';

/**
 * A call runs through much code, and each piece only once. Node 20 would take tens of thousands of calls to optimise it,
 * where an agent makes hundreds. Later releases lack this flag, and have a quicker compiler of their own.
 */
export function optimiseEarly(): void {
  if (process.versions.v8.startsWith('11.')) setFlagsFromString('--interrupt-budget=1000');
}
