import { z } from 'zod';
import { defineTool } from './define.ts';
import { sessionName } from './fields.ts';
import { jobSummary, summaryOf } from './job-summary.ts';
import { nextCursor, paged, pageKey, pageOf } from './paging.ts';

export const listJobs = defineTool({
  name: 'list_jobs',
  title: 'List jobs',
  description:
    'Lists your running jobs and the latest 50 that have ended, newest first: for finding a lost `job_id`. It changes nothing. Jobs do not outlast the server.',
  effect: 'reads',
  idempotent: true,
  input: { session: sessionName.optional().describe("Only this session's."), ...paged(50) },
  output: { jobs: z.array(jobSummary), ...nextCursor },
  async run(args, call) {
    const own = call.runtime.jobs
      .list(call.caller.profile.principal)
      .filter((job) => (args.session ?? job.session) === job.session);
    const { items, next_cursor } = pageOf(own, (job) => pageKey(job.started, job.id), args);
    return { jobs: items.map(summaryOf), next_cursor };
  },
});
