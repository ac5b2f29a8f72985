import { z } from 'zod';
import { listJobs } from '../core/jobs/list-jobs.ts';
import { defineTool } from './define.ts';
import { sessionName } from './fields.ts';
import { jobSummary } from './job-summary.ts';
import { nextCursor, paged } from './paging.ts';

export const listJobsTool = defineTool({
  name: 'list_jobs',
  title: 'List jobs',
  description:
    'Lists your running jobs and the latest 50 that have ended, newest first: for finding a lost `job_id`. It changes nothing.',
  effect: 'reads',
  idempotent: true,
  input: { session: sessionName.optional().describe("Only this session's."), ...paged(50) },
  output: { jobs: z.array(jobSummary), ...nextCursor },
  operation: listJobs,
});
