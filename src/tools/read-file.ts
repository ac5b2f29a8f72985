import { z } from 'zod';
import { readFile } from '../core/files/read-file.ts';
import { defineTool } from './define.ts';
import { bytes, count, encoding, inSession, path } from './fields.ts';

export const readFileTool = defineTool({
  name: 'read_file',
  title: 'Read a file',
  description:
    'Reads a text file, a PDF or an office document, or shows a picture. It changes nothing. ' +
    'Go on from `next_offset` while there is one; open large data from code. If the path is wrong, call list_directory.',
  effect: 'reads',
  idempotent: true,
  input: {
    path: path('In the workspace or a shared folder.'),
    offset: z.int().min(0).default(0).describe('Where to start, in bytes.'),
    max_bytes: z.int().min(1).max(400_000).default(20_000).describe('How much to read, in bytes.'),
    encoding: encoding('Any usual name, or `base64` for bytes.'),
    page: z.int().min(1).max(1_000_000).optional().describe("One page, slide or sheet, from 1. A PDF's is shown too."),
    picture: z.int().min(1).max(99_999).optional().describe("A document's, from 1."),
    ...inSession,
  },
  output: {
    content: z.string(),
    encoding: z.string(),
    size: bytes,
    pages: count.describe('Pages, slides or sheets of a document.'),
    next_offset: bytes.describe('Present if there is more. In bytes.'),
  },
  operation: readFile,
});
