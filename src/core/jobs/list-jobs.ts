import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { type Page, pageKey, pageOf } from '../paging.ts';
import type { Uses } from '../services.ts';
import { FINISHED_KEPT } from './jobs.ts';
import { storedJobs } from './stored-jobs.ts';
import { type JobSummary, summaryOf } from './summary.ts';

export async function listJobs(
  call: Call,
  args: Page & { session?: string },
  services: Uses<'jobs' | 'directory'>,
): Promise<Outcome<{ jobs: JobSummary[]; next_cursor?: string }>> {
  const stored = (await storedJobs(call, services)).map(({ ref: _, ...job }): JobSummary => job);
  const here = services.jobs.list(call.caller.profile.principal).map(summaryOf);
  const all = [...new Map([...stored, ...here].map((job) => [job.job_id, job])).values()]
    .filter((job) => (args.session ?? job.session) === job.session)
    .sort((a, b) => b.started.localeCompare(a.started));
  const endOf = ({ started, duration_ms }: JobSummary): number => Date.parse(started) + duration_ms;
  const ended = all.filter(({ status }) => status !== 'running').sort((a, b) => endOf(b) - endOf(a));
  const old = new Set(ended.slice(FINISHED_KEPT));
  const listed = all.filter((job) => !old.has(job));
  const { items, next_cursor } = pageOf(listed, (job) => pageKey(Date.parse(job.started), job.job_id), args);
  return ok({ jobs: items, next_cursor });
}
