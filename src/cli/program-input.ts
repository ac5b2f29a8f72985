import { hasCode, messageOf, PymcpError } from '../base/errors.ts';
import { ignore } from '../base/waiting.ts';

/** If a part is lost on the way, the end is not sent: the program would take the rest for the whole. */
export async function forwardInput(post: (what: string, body?: Buffer) => Promise<unknown>): Promise<void> {
  try {
    for await (const chunk of ownInput()) await post('stdin', chunk);
    await post('stdin');
  } catch (error) {
    const programHasFinishedReading = hasCode(error, 'transfer_aborted', 'unknown_job');
    if (programHasFinishedReading) return;
    throw new PymcpError(
      'transfer_aborted',
      `The program's input broke off, so it was stopped. ${messageOf(error)}`,
      'Check whether it took effect, then run it again.',
    );
  }
}

async function* ownInput(): AsyncGenerator<Buffer> {
  // A job in a shell's background would be stopped for reading the terminal.
  if (process.stdin.isTTY) process.on('SIGTTIN', ignore);
  try {
    if (!process.stdin.readableEnded) yield* process.stdin;
  } catch {
    // An input that cannot be read, as under `nohup`, is an empty one.
  }
}
