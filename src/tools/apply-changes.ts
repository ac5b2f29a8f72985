import { defineTool } from './define.ts';
import { asJob, changes, gated, inSession, path } from './fields.ts';
import { importFields } from './import-files.ts';
import { executionFields } from './run-options.ts';

const { skipped, conflicts } = importFields;

export const applyChangesTool = defineTool({
  name: 'apply_changes',
  title: 'Apply changes to the host',
  description:
    "Writes what you changed in an import to the user's own folder, all or nothing. `dry_run` gives the diff to show them. " +
    'It needs `confirm`, and undo does not reverse it. After `conflicts`, import again.',
  effect: 'destroys',
  idempotent: true,
  offered: (_, profile) => profile.writable.length > 0,
  input: { path: path('An import, or a part of one.'), ...inSession, ...gated },
  output: { changes, diffs: executionFields.diffs, skipped, conflicts, ...asJob },
  operation: async (...args) => (await import('../core/projects/apply-changes.ts')).applyChanges(...args),
});
