import { z } from 'zod';
import { defineTool } from './define.ts';
import { asJob, changes, gated, inSession, path } from './fields.ts';

export const importFields = {
  path: z.string().describe('Where the copy is.'),
  skipped: z.array(z.object({ path: z.string(), reason: z.string() })),
  conflicts: z.array(z.string()).describe('Paths that both the host and the session have changed.'),
};

export const importFilesTool = defineTool({
  name: 'import_files',
  title: 'Import from a share',
  description:
    'Copies a shared file, folder or repository into the workspace, to edit it or to read private files. Credentials and what git ignores are `skipped`. ' +
    "Call it again for the host's newer changes: yours stay. Undo reverses it. After `running`, call get_job.",
  effect: 'adds',
  idempotent: true,
  offered: (_, profile) => profile.shares.length > 0,
  input: { source: path('Under /mnt.'), path: path('Default: its own name.').optional(), ...inSession, ...gated },
  output: { changes, ...importFields, ...asJob },
  operation: async (...args) => (await import('../core/projects/import-files.ts')).importFiles(...args),
});
