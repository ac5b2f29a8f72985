import { deleteFile } from '../core/files/delete-file.ts';
import { asJobIfAsked } from '../core/jobs/as-job.ts';
import { defineTool } from './define.ts';
import { changes, flag, gated, inSession, path } from './fields.ts';

export const deleteFileTool = defineTool({
  name: 'delete_file',
  title: 'Delete a file or folder',
  description:
    'Deletes a file, a link (not its target) or a folder, also to get back under the disk limit. It needs `confirm`, and undo reverses it. ' +
    'If a folder is not empty, pass `recursive`.',
  effect: 'destroys',
  idempotent: true,
  input: {
    path: path('In the workspace.'),
    recursive: flag('With all that the folder holds.'),
    ...inSession,
    ...gated,
  },
  output: { changes },
  operation: asJobIfAsked(deleteFile),
});
