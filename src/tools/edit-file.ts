import { z } from 'zod';
import { editFile, MAX_EDITED_BYTES } from '../core/files/edit-file.ts';
import { asJobIfAsked } from '../core/jobs/as-job.ts';
import { defineTool } from './define.ts';
import { count, encoding, flag, gated, inSession, path } from './fields.ts';

export const editFileTool = defineTool({
  name: 'edit_file',
  title: 'Edit a file',
  description:
    'Replaces exact text in a file of up to 8 MB, keeping its encoding, line ends and mode, and returns the diff. Undo reverses it. ' +
    'If it matches nowhere or several times, nothing changes, and the error says how to pick it.',
  effect: 'destroys',
  idempotent: false,
  input: {
    path: path('In the workspace.'),
    old_text: z.string().min(1).max(MAX_EDITED_BYTES).describe('The text as it stands. No pattern.'),
    new_text: z.string().max(MAX_EDITED_BYTES).describe('What replaces it.'),
    replace_all: flag('Replace every match.'),
    encoding: encoding('If not Unicode.'),
    ...inSession,
    dry_run: gated.dry_run,
  },
  output: { path: z.string(), diff: z.string(), replacements: count },
  operation: asJobIfAsked(editFile),
});
