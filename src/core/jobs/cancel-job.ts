import { PymcpError } from '../../base/errors.ts';
import { within } from '../../base/waiting.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { storedJob } from './stored-jobs.ts';
import { type JobSummary, summaryOf } from './summary.ts';

const WAIT_MS = 30_000;

export async function cancelJob(
  call: Call,
  { job_id }: { job_id: string },
  services: Uses<'jobs' | 'directory'>,
): Promise<Outcome<{ job: JobSummary }>> {
  const job = services.jobs.find(call.caller.profile.principal, job_id);
  call.details.job_id = job_id;
  if (!job) {
    const { ref: _, ...stored } = await storedJob(call, job_id, services);
    if (stored.status === 'running')
      throw new PymcpError('session_held', `Another pymcp server runs this job, in the session ${stored.session}.`);
    call.notices.push('The job had already ended.');
    return ok({ job: stored });
  }
  if (job.outcome) call.notices.push('The job had already ended.');
  job.cancel();
  await within(WAIT_MS, job.done, call.caller.signal);
  call.notices.push(...job.notices);
  return ok({ job: summaryOf(job) });
}
