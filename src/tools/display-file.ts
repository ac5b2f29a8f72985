import { z } from 'zod';
import { displayFile } from '../core/showing/display-file.ts';
import { defineTool } from './define.ts';
import { flag, path } from './fields.ts';

/** Open WebUI knows it by this name, and is the only caller that is offered it. */
export const displayFileTool = defineTool({
  name: 'display_file',
  title: 'Give the user a file',
  description: "Shows the user a file of this chat's workspace, which they can download. It changes nothing.",
  effect: 'reads',
  idempotent: true,
  input: { path: path('In the workspace.'), inline: flag('In the message, and not in the side panel.') },
  output: { path: z.string(), exists: z.boolean() },
  operation: displayFile,
});
