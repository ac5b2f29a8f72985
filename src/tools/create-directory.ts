import { z } from 'zod';
import { shownPath } from '../fs-guard/path.ts';
import { defineTool } from './define.ts';
import { inSession, path } from './fields.ts';
import { labelOf } from '../core/previews.ts';

export const createDirectory = defineTool({
  name: 'create_directory',
  title: 'Make a folder',
  description:
    'Makes an empty folder and its parents; write_file needs none made first. It destroys nothing. If a file is in the way, choose another path.',
  effect: 'adds',
  idempotent: true,
  input: { path: path('In the workspace.'), ...inSession },
  output: { path: z.string() },
  async run(args, call) {
    const folder = call.path(args.path);
    const { notices } = await (await call.sandbox()).call('make_folder', {
      path: folder,
      label: labelOf(call, folder),
    });
    call.notices.push(...notices);
    return { path: shownPath(folder) };
  },
});
