import { z } from 'zod';
import { asJobIfAsked } from '../core/jobs/as-job.ts';
import { exportNotebook } from '../core/showing/export-notebook.ts';
import { defineTool } from './define.ts';
import { inSession, path } from './fields.ts';

export const exportNotebookTool = defineTool({
  name: 'export_notebook',
  title: 'Export a notebook',
  description:
    "Writes the session's code and outputs as a notebook that runs elsewhere, without what was undone. Call it when the user wants to keep or share the work, " +
    'then export_file. It overwrites nothing: if the path is taken, give another.',
  effect: 'adds',
  idempotent: false,
  input: { path: path('Ends in `.ipynb` or `.py`. Default: named after the session.').optional(), ...inSession },
  output: { path: z.string().describe('In the workspace.') },
  operation: asJobIfAsked(exportNotebook),
});
