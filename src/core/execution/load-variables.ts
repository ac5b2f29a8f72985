import { hasCode, PymcpError } from '../../base/errors.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import { type Job, newOutput } from '../jobs/job.ts';
import { supervise } from '../jobs/supervise.ts';
import { Abandoned } from '../outcome.ts';

/** The sandbox ended before any of the call's code ran. The next one leaves out the variable that was to blame. */
export class LostInLoading extends PymcpError {
  constructor() {
    super(
      'sandbox_lost',
      'The sandbox ended while the saved variables were loaded. No code ran.',
      'Call again, or drop them with reset_session.',
    );
  }
}

const LOAD_MS = 3600_000;

/** `reviewed` is the count of tools' writes at the person's approval, since loading imports the user's modules. */
export async function loadVariables(sandbox: Sandbox, job: Job, reviewed: number | undefined): Promise<void> {
  // What a library prints as it is imported is not this call's output.
  const options = { timeoutMs: LOAD_MS, output: newOutput() };
  const { notices, stopped } = await supervise(sandbox, job, 'load_variables', { reviewed }, options).reply.catch(
    (error: unknown) => {
      if (!hasCode(error, 'sandbox_lost')) throw error;
      throw job.cancelled ? new Abandoned() : new LostInLoading();
    },
  );
  job.notices.push(...notices);
  if (job.cancelled) throw new Abandoned();
  if (stopped)
    throw new PymcpError(
      'io_error',
      `Loading the saved variables was stopped (${stopped}). No code ran.`,
      'Call again, or drop them with reset_session.',
    );
}
