import { z } from 'zod';
import type { Job } from '../core/jobs/job.ts';
import { milliseconds, time } from './fields.ts';

export const jobKind = z.enum(['python', 'shell', 'install', 'undo']);

export const jobSummary = z.object({
  job_id: z.string(),
  kind: jobKind,
  status: z.string(),
  session: z.string().optional(),
  summary: z.string(),
  started: time,
  duration_ms: milliseconds,
});

export function summaryOf(job: Job): z.input<typeof jobSummary> {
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
