import { z } from 'zod';
import { within } from '../base/waiting.ts';
import { parseCursor, reportOf, START, watchOutput } from '../core/jobs/report.ts';
import { defineTool } from './define.ts';
import { jobId, waitSecs } from './fields.ts';
import { installFields } from './install-packages.ts';
import { jobKind } from './job-summary.ts';
import { executionFields } from './run-options.ts';
import { undoFields } from './undo.ts';

const DEFAULT_WAIT_SECS = 0;

export const getJob = defineTool({
  name: 'get_job',
  title: 'Get a job',
  description:
    "Gives a job's output and, once it has ended, the result of the call that began it. Call it after `running`, " +
    'with `wait_secs` up to 45 instead of calling often. It changes nothing. If the job is unknown, call list_jobs.',
  effect: 'reads',
  idempotent: true,
  input: {
    job_id: jobId,
    wait_secs: waitSecs(`${DEFAULT_WAIT_SECS}`),
    cursor: z.string().max(100).optional().describe('The last `next_cursor`, to get only later output.'),
  },
  output: { kind: jobKind, ...installFields, ...undoFields, ...executionFields },
  async run({ job_id, wait_secs = DEFAULT_WAIT_SECS, cursor }, call) {
    const job = call.runtime.jobs.get(call.caller.profile.principal, job_id);
    const from = cursor ? parseCursor(cursor) : START;
    call.details.job_id = job_id;
    const stopWatching = watchOutput(call, job, from);
    await within(wait_secs * 1000, job.done, call.caller.signal);
    stopWatching();
    return { ...reportOf(call, job, from), kind: job.kind, session: job.session };
  },
});
