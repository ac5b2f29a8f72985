import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { type Page, pageKey, pageOf } from '../paging.ts';
import type { Uses } from '../services.ts';
import { type JobSummary, summaryOf } from './summary.ts';

export async function listJobs(
  call: Call,
  args: Page & { session?: string },
  { jobs }: Uses<'jobs'>,
): Promise<Outcome<{ jobs: JobSummary[]; next_cursor?: string }>> {
  const own = jobs.list(call.caller.profile.principal).filter((job) => (args.session ?? job.session) === job.session);
  const { items, next_cursor } = pageOf(own, (job) => pageKey(job.started, job.id), args);
  return ok({ jobs: items.map(summaryOf), next_cursor });
}
