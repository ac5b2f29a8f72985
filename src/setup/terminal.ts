import { closeSync, createReadStream, openSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { isatty, ReadStream } from 'node:tty';
import { attempt } from '../base/errors.ts';

/** Progress and remarks go to stderr: stdout is the program's, or the protocol's. */
export function say(text: string): void {
  process.stderr.write(`pymcp: ${text}\n`);
}

/** Asks on the terminal itself, as stdin may be a program's input. Undefined if there is no terminal. */
export async function askYesOrNo(question: string): Promise<boolean | undefined> {
  const fd = openTerminal();
  if (fd === undefined) return undefined;
  const input = isatty(fd) ? new ReadStream(fd) : createReadStream('', { fd, autoClose: false });
  process.stderr.write(`${question} [y/N] `);
  try {
    for await (const line of createInterface({ input })) return /^\s*y(es)?\s*$/i.test(line);
    return false;
  } finally {
    input.destroy();
    if (!(input instanceof ReadStream)) closeSync(fd);
  }
}

export function hasTerminal(): boolean {
  const fd = openTerminal();
  if (fd !== undefined) closeSync(fd);
  return fd !== undefined;
}

function openTerminal(): number | undefined {
  return attempt(() => openSync(process.platform === 'win32' ? 'CONIN$' : '/dev/tty', 'r'));
}
