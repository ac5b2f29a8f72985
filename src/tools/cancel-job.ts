import { cancelJob } from '../core/jobs/cancel-job.ts';
import { defineTool } from './define.ts';
import { jobId } from './fields.ts';
import { jobSummary } from './job-summary.ts';

export const cancelJobTool = defineTool({
  name: 'cancel_job',
  title: 'Cancel a job',
  description:
    'Stops a job and the processes that it started: an interrupt, then a kill after 2 s, which loses the variables. ' +
    'Files that it wrote stay, and get_job still gives its output. If the job is unknown, call list_jobs.',
  effect: 'destroys',
  idempotent: true,
  input: { job_id: jobId },
  output: { job: jobSummary },
  operation: cancelJob,
});
