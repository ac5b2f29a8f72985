import { z } from 'zod';
import { MB } from '../base/text.ts';
import { writeFile } from '../core/files/write-file.ts';
import { asJobIfAsked } from '../core/jobs/as-job.ts';
import { defineTool } from './define.ts';
import { bytes, encoding, flag, gated, inSession, path } from './fields.ts';

export const writeFileTool = defineTool({
  name: 'write_file',
  title: 'Write a file',
  description:
    'Writes a whole file in one step, and makes its folders. Replacing a file needs `confirm`, and undo reverses it. ' +
    'To change part of a file use edit_file. If the disk limit refuses it, delete files first.',
  effect: 'destroys',
  idempotent: false,
  input: {
    path: path('In the workspace.'),
    content: z
      .string()
      .max(8 * MB)
      .describe('The text, or base64.'),
    encoding: encoding('Default `utf-8`. `base64` for bytes.'),
    append: flag('Add to the end.'),
    ...inSession,
    ...gated,
  },
  output: { path: z.string(), size: bytes },
  operation: asJobIfAsked(writeFile),
});
