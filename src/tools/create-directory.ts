import { z } from 'zod';
import { createDirectory } from '../core/files/create-directory.ts';
import { asJobIfAsked } from '../core/jobs/as-job.ts';
import { defineTool } from './define.ts';
import { inSession, path } from './fields.ts';

export const createDirectoryTool = defineTool({
  name: 'create_directory',
  title: 'Make a folder',
  description: 'Makes an empty folder and its parents; write_file needs none made first. It destroys nothing.',
  effect: 'adds',
  idempotent: true,
  input: { path: path('In the workspace.'), ...inSession },
  output: { path: z.string() },
  operation: asJobIfAsked(createDirectory),
});
