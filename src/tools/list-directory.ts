import { z } from 'zod';
import { listDirectory } from '../core/files/list-directory.ts';
import { defineTool } from './define.ts';
import { bytes, count, flag, inSession, path, time } from './fields.ts';
import { nextCursor, paged } from './paging.ts';

export const listDirectoryTool = defineTool({
  name: 'list_directory',
  title: 'List a folder',
  description:
    'Lists a folder by name, with sizes and times. It follows no link and changes nothing. If the path is refused, the error names the folders that can be read.',
  effect: 'reads',
  idempotent: true,
  input: {
    path: path('Default: the workspace.').optional(),
    recursive: flag('Subfolders too, but for .git, caches and environments.'),
    ...paged(200),
    ...inSession,
  },
  output: {
    entries: z.array(
      z.object({
        path: z.string(),
        type: z.enum(['file', 'directory', 'link', 'other']),
        size: bytes,
        modified: time,
        count: count.optional().describe('Of a folded folder: all that lies below it.'),
      }),
    ),
    ...nextCursor,
  },
  operation: listDirectory,
});
