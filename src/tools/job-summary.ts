import { z } from 'zod';
import { milliseconds, time } from './fields.ts';

export const jobKind = z.enum(['python', 'shell', 'install', 'undo', 'fork', 'import', 'apply', 'approval']);

export const jobSummary = z.object({
  job_id: z.string(),
  kind: jobKind,
  status: z.string(),
  session: z.string().optional(),
  summary: z.string(),
  started: time,
  duration_ms: milliseconds,
});
