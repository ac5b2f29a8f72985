import { within } from '../../base/waiting.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { type JobSummary, summaryOf } from './summary.ts';

const WAIT_MS = 30_000;

export async function cancelJob(
  call: Call,
  { job_id }: { job_id: string },
  { jobs }: Uses<'jobs'>,
): Promise<Outcome<{ job: JobSummary }>> {
  const job = jobs.get(call.caller.profile.principal, job_id);
  call.details.job_id = job_id;
  if (job.outcome) call.notices.push('The job had already ended.');
  job.cancel();
  await within(WAIT_MS, job.done, call.caller.signal);
  call.notices.push(...job.notices);
  return ok({ job: summaryOf(job) });
}
