import { z } from 'zod';
import { exportFile } from '../core/files/export-file.ts';
import { asJobIfAsked } from '../core/jobs/as-job.ts';
import { defineTool } from './define.ts';
import { bytes, gated, inSession, path, time } from './fields.ts';

export const exportFileTool = defineTool({
  name: 'export_file',
  title: 'Hand a file to the user',
  description:
    'Hands a finished file or folder to the user: into their outbox, or as a short-lived link. Tell them `location`. ' +
    'Replacing an earlier export needs `confirm`, and undo does not reverse it.',
  effect: 'destroys',
  idempotent: true,
  input: { path: path('A file or folder.'), ...inSession, ...gated },
  output: { location: z.string().describe('A path on the host, or a link.'), size: bytes, expires: time },
  operation: asJobIfAsked(exportFile),
});
