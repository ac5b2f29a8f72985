import { z } from 'zod';
import { requestUpload } from '../core/files/request-upload.ts';
import { defineTool } from './define.ts';
import { inSession, path, time } from './fields.ts';

export const requestUploadTool = defineTool({
  name: 'request_upload',
  title: 'Ask the user for files',
  description:
    'Gives a short-lived link at which the user can add files or a folder. Call it when you need a file from their disk or this chat. It overwrites nothing. If it expires, call again.',
  effect: 'adds',
  idempotent: false,
  input: { path: path('A folder. Default: the workspace.').optional(), ...inSession },
  output: { url: z.string().describe('A page. `PUT URL/NAME` uploads one file.'), expires: time },
  operation: requestUpload,
});
