import { z } from 'zod';
import { asJobIfAsked } from '../core/jobs/as-job.ts';
import { openPreview } from '../core/showing/open-preview.ts';
import { defineTool } from './define.ts';
import { gated, inSession, time } from './fields.ts';

export const openPreviewTool = defineTool({
  name: 'open_preview',
  title: 'Open an app to the user',
  description:
    'Gives the user a short-lived link to a web app in the sandbox. First start the app as a process that stays running. ' +
    'It needs `confirm`, as their browser runs its page, which can send data out. If nothing listens, start the app: the link stays good.',
  effect: 'destroys',
  idempotent: false,
  openWorld: true,
  offered: ({ multiTenant, http }) => !multiTenant || http.preview_url !== undefined,
  input: { port: z.int().min(1).max(65_535).describe('Its TCP port on localhost.'), ...inSession, ...gated },
  output: { url: z.string().describe('For the user.'), expires: time },
  operation: asJobIfAsked(openPreview),
});
