import { z } from 'zod';
import { getJob } from '../core/jobs/get-job.ts';
import { defineTool } from './define.ts';
import { resetSessionTool } from './reset-session.ts';
import { jobId, variableNames, waitSecs } from './fields.ts';
import { forkFields } from './fork-session.ts';
import { importFields } from './import-files.ts';
import { installFields } from './install-packages.ts';
import { jobKind } from './job-summary.ts';
import { executionFields } from './run-options.ts';
import { undoFields } from './undo.ts';
import { deleteSessionTool } from './delete-session.ts';
import { editFileTool } from './edit-file.ts';
import { exportFileTool } from './export-file.ts';
import { openPreviewTool } from './open-preview.ts';
import { requestAccessTool } from './request-access.ts';
import { uninstallPackagesTool } from './uninstall-packages.ts';
import { writeFileTool } from './write-file.ts';

const variables = z.union([variableNames, resetSessionTool.output.variables as z.ZodArray]);
const removed = z.union([installFields.removed, deleteSessionTool.output.removed as z.ZodArray]);
/** Of the tools that are jobs only where they may wait for a person. */
const quickFields: object = Object.assign(
  {},
  ...[
    writeFileTool,
    editFileTool,
    exportFileTool,
    openPreviewTool,
    requestAccessTool,
    uninstallPackagesTool,
    deleteSessionTool,
  ].map(({ output }) => output),
);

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
  output: {
    kind: jobKind,
    ...quickFields,
    ...installFields,
    ...undoFields,
    ...forkFields,
    ...importFields,
    ...executionFields,
    variables,
    removed,
  },
  operation: getJob,
});
