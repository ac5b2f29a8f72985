import { z } from 'zod';
import { defineTool } from './define.ts';
import { bytes, flag, inSession, path, time } from './fields.ts';
import { badCursor, nextCursor, paged } from './paging.ts';

const LATEST_MS = 8.64e15;

export const listDirectory = defineTool({
  name: 'list_directory',
  title: 'List a folder',
  description:
    'Lists a folder by name, with sizes and times: for finding files. It follows no link and changes nothing. If the path is refused, the error names the folders that can be read.',
  effect: 'reads',
  idempotent: true,
  input: {
    path: path('Default: the workspace.').optional(),
    recursive: flag('Subfolders too.'),
    ...paged(200),
    ...inSession,
  },
  output: {
    entries: z.array(
      z.object({ path: z.string(), type: z.enum(['file', 'directory', 'link', 'other']), size: bytes, modified: time }),
    ),
    ...nextCursor,
  },
  async run({ recursive = false, limit, cursor = '', ...args }, call) {
    const folder = call.path(args.path || '.');
    if (cursor.length % 2 !== 0 || /[^0-9a-f]/.test(cursor)) throw badCursor();
    const { entries, next } = await (await call.sandbox()).call('list_folder', {
      path: folder,
      recursive,
      limit,
      after: cursor,
    });
    const { shares } = call.caller.profile.roots;
    if (!args.path && !cursor && shares.length > 0)
      call.notices.push(`Shared with you, read-only: ${shares.join(', ')}.`);
    const iso = (seconds: number): string =>
      new Date(Math.max(-LATEST_MS, Math.min(LATEST_MS, seconds * 1000))).toISOString();
    return { entries: entries.map((entry) => ({ ...entry, modified: iso(entry.modified) })), next_cursor: next };
  },
});
