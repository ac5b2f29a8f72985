import { within } from '../base/waiting.ts';
import { defineTool } from './define.ts';
import { jobId } from './fields.ts';
import { jobSummary, summaryOf } from './job-summary.ts';

const WAIT_MS = 30_000;

export const cancelJob = defineTool({
  name: 'cancel_job',
  title: 'Cancel a job',
  description:
    'Stops a job and the processes that it started: an interrupt, then a kill after 2 s, which loses the variables. ' +
    'Files that it wrote stay, and get_job still gives its output. If the job is unknown, call list_jobs.',
  effect: 'destroys',
  idempotent: true,
  input: { job_id: jobId },
  output: { job: jobSummary },
  async run({ job_id }, call) {
    const job = call.runtime.jobs.get(call.caller.profile.principal, job_id);
    call.details.job_id = job_id;
    if (job.outcome) call.notices.push('The job had already ended.');
    job.cancel();
    await within(WAIT_MS, job.done, call.caller.signal);
    call.notices.push(...job.notices);
    return { job: summaryOf(job) };
  },
});
