import { within } from '../../base/waiting.ts';
import type { Call } from '../call.ts';
import type { Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import type { JobServices } from './as-job.ts';
import type { JobKind } from './job.ts';
import { type JobReport, parseCursor, reportOf, START, watchOutput } from './report.ts';
import { reportOfStored, storedJob } from './stored-jobs.ts';

export interface GetJobArguments {
  job_id: string;
  wait_secs?: number;
  cursor?: string;
}

export async function getJob(
  call: Call,
  { job_id, wait_secs = 0, cursor }: GetJobArguments,
  services: JobServices & Uses<'directory'>,
): Promise<Outcome<JobReport & { kind: JobKind; session?: string }>> {
  const job = services.jobs.find(call.caller.profile.principal, job_id);
  const from = cursor ? parseCursor(cursor) : START;
  call.details.job_id = job_id;
  if (!job) return reportOfStored(call, await storedJob(call, job_id, services));
  call.inbox = job.inbox;
  const stopWatching = watchOutput(call, job, from, services);
  await within(wait_secs * 1000, job.done, call.caller.signal);
  stopWatching();
  return { ...reportOf(call, job, from, services.passedSecrets), kind: job.kind, session: job.session };
}
