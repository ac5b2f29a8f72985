import { PymcpError } from '../../base/errors.ts';
import { shorten } from '../../base/text.ts';
import type { IndexedJob } from '../../sandbox/registry.ts';
import type { Session } from '../../sessions/session.ts';
import type { Call } from '../call.ts';
import type { Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { storedCalls } from '../timeline/stored.ts';
import type { Job, JobKind } from './job.ts';
import { type JobReport, streamsOf } from './report.ts';
import { type JobSummary, summaryOf } from './summary.ts';

// The jobs that this server no longer has, or never had. The index of sessions lists them, and their records have the rest.

export type StoredJob = JobSummary & { session: string; ref: string };

/** For a job that has outlasted its call. Called again at its end. */
export function indexJob(call: Call, job: Job, session: Session): Promise<void> {
  const { session: _, ...listed } = summaryOf(job);
  return session.noteJob({ ...listed, ref: call.id });
}

export async function storedJobs(call: Call, { directory }: Uses<'directory'>): Promise<StoredJob[]> {
  const found = await (await directory()).jobsOf(call.caller.profile.principal);
  return found.map((job: IndexedJob & { session: string }) => ({ ...job, kind: job.kind as JobKind }));
}

/** Another principal's job is as unknown as one that never was. */
export async function storedJob(call: Call, id: string, services: Uses<'directory'>): Promise<StoredJob> {
  const job = (await storedJobs(call, services)).find(({ job_id }) => job_id === id);
  if (!job) throw new PymcpError('unknown_job', `There is no job "${shorten(id, 80)}".`);
  return job;
}

export async function reportOfStored(
  call: Call,
  job: StoredJob,
): Promise<Outcome<JobReport & { kind: JobKind; session: string }>> {
  const [row] = await storedCalls(await call.session({ name: job.session, mustExist: true }), {
    ref: job.ref,
    limit: 1,
  });
  const { stdout, stderr, outcome } = row?.output ?? {};
  const { notices = [], ...fields } = JSON.parse(outcome ?? '{}') as { notices?: string[]; status?: string };
  const status = fields.status ?? (job.status === 'running' ? 'failed' : job.status);
  const cause = row?.story.status === 'failed' ? 'It failed.' : 'Its server or its sandbox ended before it did.';
  const error = new PymcpError('sandbox_lost', cause, 'See what it left in the workspace, and run it again.').fields;
  call.notices.push(
    stdout === undefined
      ? 'This job has ended, and its output was not kept.'
      : "This job has ended. Its output comes from the session's record, so it is shown from the beginning.",
    ...notices,
  );
  if (stdout !== undefined && outcome === undefined && status === 'ok')
    call.notices.push('The rest of its result was not kept.');
  return {
    ...(stdout !== undefined && streamsOf(job.kind, stdout, stderr ?? '')),
    ...(status === 'failed' && { error }),
    changes: row?.changes ?? undefined,
    duration_ms: row?.story.ms ?? job.duration_ms,
    dry_run: row?.story.dry_run || undefined,
    ...fields,
    status,
    job_id: job.job_id,
    kind: job.kind,
    session: job.session,
  } as Outcome<JobReport & { kind: JobKind; session: string }>;
}
