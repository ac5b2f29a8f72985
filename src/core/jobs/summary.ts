import type { Job, JobKind } from './job.ts';

export interface JobSummary {
  job_id: string;
  kind: JobKind;
  status: string;
  session?: string;
  summary: string;
  started: string;
  duration_ms: number;
}

export function summaryOf(job: Job): JobSummary {
  return {
    job_id: job.id ?? '',
    kind: job.kind,
    status: job.outcome?.status ?? 'running',
    session: job.session,
    summary: job.summary,
    started: new Date(job.started).toISOString(),
    duration_ms: (job.finished ?? Date.now()) - job.started,
  };
}
