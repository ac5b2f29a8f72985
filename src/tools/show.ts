import { z } from 'zod';
import { readForCard } from '../core/showing/read-for-card.ts';
import { show } from '../core/showing/show.ts';
import { defineTool } from './define.ts';
import { bytes, inSession, path, sessionName } from './fields.ts';

export const showTool = defineTool({
  name: 'show',
  title: 'Show the user a result',
  description:
    "Shows the user a card in the chat, with the last execution's plots and tables or with the files that you name. " +
    'They may not see the pictures of other results, so call it for what they should look at. It changes nothing. If there is nothing to show, run the code first.',
  effect: 'reads',
  idempotent: true,
  input: {
    paths: z.array(path('A file.')).min(1).max(20).optional().describe('Default: what the last execution showed.'),
    ...inSession,
  },
  output: {
    shown: z.string().describe('What the card has, in words.'),
    files: z.array(z.string()),
    execution: z.string().describe('For the card: the call whose output it shows.'),
  },
  operation: show,
});

export const readForCardTool = defineTool({
  name: 'read_for_card',
  title: "Read a card's content",
  description: 'The card of show calls this to read what it draws. It changes nothing.',
  effect: 'reads',
  idempotent: true,
  input: {
    session: sessionName.describe('Its name.'),
    as: z.enum(['output', 'text', 'page', 'bytes']).describe('The form that is wanted.'),
    source: path("A file, or for `output` the `execution` of show's result."),
    offset: z.int().min(0).max(Number.MAX_SAFE_INTEGER).default(0).describe('For `bytes`: where to go on, in bytes.'),
  },
  output: {
    content: z.string().describe('For `bytes`, in base64.'),
    charts: z.array(z.string()).describe("For `page`: the calls that draw plotly's figures."),
    size: bytes,
    version: z.string().describe('It differs once the file has changed.'),
    next_offset: bytes,
  },
  operation: readForCard,
});
