import { z } from 'zod';
import { searchFiles } from '../core/files/search-files.ts';
import { defineTool } from './define.ts';
import { encoding, flag, inSession, path } from './fields.ts';
import { nextCursor, paged } from './paging.ts';

const match = z.object({
  path: z.string(),
  line: z.int().min(1).optional().describe('Counted from 1.'),
  text: z.string().optional(),
  context: z.boolean().optional().describe('It only stands near a match.'),
});

export const searchFilesTool = defineTool({
  name: 'search_files',
  title: 'Search files',
  description:
    'Finds lines by `pattern`, or with none, files by `glob`. It skips what git ignores, and changes nothing. If the pattern is refused, pass `literal`.',
  effect: 'reads',
  idempotent: true,
  input: {
    pattern: z.string().max(10_000).optional().describe('A regular expression.'),
    glob: z.string().max(1000).optional().describe('For names, or with a slash for paths.'),
    path: path('Default: the workspace and shares.').optional(),
    literal: flag('The pattern is plain text.'),
    ignore_case: flag('Any letter case.'),
    context: z.int().min(0).max(20).optional().describe('Lines around each match.'),
    encoding: encoding('If not Unicode.'),
    ...paged(100),
    ...inSession,
  },
  output: { matches: z.array(match), ...nextCursor },
  operation: searchFiles,
});
