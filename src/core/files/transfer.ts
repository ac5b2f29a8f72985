import { asPymcpError, PymcpError } from '../../base/errors.ts';
import type { Events } from '../../telemetry/events.ts';
import type { Call } from '../call.ts';
import { Abandoned } from '../outcome.ts';

/** Moves bytes in or out, and tells of it whether or not that worked. */
export async function reported<T extends { bytes: number }>(
  call: Call,
  events: Events,
  direction: 'in' | 'out',
  move: () => Promise<T>,
): Promise<T> {
  try {
    const moved = await move();
    events.emit('transfer', call.record, { direction, bytes: moved.bytes, outcome: 'ok' });
    return moved;
  } catch (thrown) {
    // A stream whose other end has gone fails in its own words.
    const error = call.caller.signal.aborted && !(thrown instanceof PymcpError) ? new Abandoned() : thrown;
    events.emit('transfer', call.record, { direction, error: asPymcpError(error).code, outcome: 'failed' });
    throw error;
  }
}
