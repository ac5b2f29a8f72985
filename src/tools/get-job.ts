import { z } from 'zod';
import { getJob } from '../core/jobs/get-job.ts';
import { defineTool } from './define.ts';
import { jobId, waitSecs } from './fields.ts';
import { forkFields } from './fork-session.ts';
import { importFields } from './import-files.ts';
import { installFields } from './install-packages.ts';
import { jobKind } from './job-summary.ts';
import { executionFields } from './run-options.ts';
import { undoFields } from './undo.ts';

export const getJobTool = defineTool({
  name: 'get_job',
  title: 'Get a job',
  description:
    "Gives a job's output and, once it has ended, the result of the call that began it. Call it after `running`, " +
    'with `wait_secs` up to 45 instead of calling often. It changes nothing. If the job is unknown, call list_jobs.',
  effect: 'reads',
  idempotent: true,
  input: {
    job_id: jobId,
    wait_secs: waitSecs('0'),
    cursor: z.string().max(100).optional().describe('The last `next_cursor`, to get only later output.'),
  },
  output: { kind: jobKind, ...installFields, ...undoFields, ...forkFields, ...importFields, ...executionFields },
  operation: getJob,
});
