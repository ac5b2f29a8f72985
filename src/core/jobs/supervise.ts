import { ignore } from '../../base/waiting.ts';
import type { ReplyTo, Requests, StopReason } from '../../sandbox/messages.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Job, Output } from './job.ts';

type Stoppable = 'run' | 'load_variables' | 'plan' | 'stage';

export interface Supervised<O extends Stoppable> {
  id: number;
  reply: Promise<ReplyTo<O> & { body: Buffer }>;
  /** Why the host asked for a stop, if it did. */
  stopReason: StopReason | undefined;
}

// The guest interrupts, waits 2 s and kills. If it has not said so by then, the whole sandbox is killed.
const STOP_MS = 10_000;
export const CHECKPOINT_MS = 600_000;

/** Sends a request that runs code. The deadline is kept here, where that code cannot reach it. */
export function supervise<O extends Stoppable>(
  sandbox: Sandbox,
  job: Job,
  op: O,
  request: Requests[O],
  { timeoutMs, body, output = job.output }: { timeoutMs: number; body?: Buffer[]; output?: Output },
): Supervised<O> {
  const bases = [output[0].total, output[1].total] as const;
  const { id, reply } = sandbox.begin(op, request, {
    body,
    deadlineMs: timeoutMs + CHECKPOINT_MS,
    onOutput: (stream, offset, data) => output[stream].add(bases[stream] + offset, data),
  });
  const stop = (reason: StopReason): void => {
    supervised.stopReason ??= reason;
    sandbox.request('stop', { run: id, reason }, { deadlineMs: STOP_MS }).catch(ignore);
  };
  const timer = setTimeout(stop, timeoutMs, 'timeout').unref();
  const cancel = (): void => stop('cancelled');
  const end = (): void => {
    clearTimeout(timer);
    job.signal.removeEventListener('abort', cancel);
  };
  const supervised: Supervised<O> = { id, reply: reply.finally(end), stopReason: undefined };
  job.signal.addEventListener('abort', cancel);
  if (job.cancelled) cancel();
  return supervised;
}
