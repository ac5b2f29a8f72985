import { PymcpError } from '../../base/errors.ts';
import { type GuardedPath, shownPath } from '../../fs-guard/path.ts';
import type { Call } from '../call.ts';
import { pictureOf } from '../outcome.ts';

const OFFICE: Record<string, string> = {
  docx: 'docx',
  docm: 'docx',
  pptx: 'pptx',
  pptm: 'pptx',
  xlsx: 'xlsx',
  xlsm: 'xlsx',
};

/** Undefined for any other file. An Office file is a zip archive, and only its name tells which. */
export function documentKind(path: string, head: Buffer): string | undefined {
  const magic = head.toString('latin1', 0, 5);
  if (magic === '%PDF-') return 'pdf';
  return magic.startsWith('PK') ? OFFICE[/\.(\w{4})$/.exec(path.toLowerCase())?.[1] ?? ''] : undefined;
}

/** Its text, as UTF-8. It is parsed in the sandbox. A PDF's `page` is also shown as a picture. */
export async function readDocument(
  call: Call,
  path: GuardedPath,
  kind: string,
  page: number | undefined,
): Promise<{ text: Buffer; pages: number | undefined }> {
  const { body, pages, cut, picture = '' } = await (await call.sandbox()).request('document', { path, kind, page });
  if (page !== undefined && page > pages) {
    const has = kind === 'docx' ? 'is read as one page' : `has ${pages}`;
    throw new PymcpError('invalid_argument', `\`page\` is ${page}, and ${shownPath(path)} ${has}.`);
  }
  const shown = pictureOf(picture);
  if (shown) call.pictures.push(shown);
  else if (kind === 'pdf') call.notices.push('This is its text. Pass `page` to see a page as a picture.');
  if (cut)
    call.notices.push('Only its first 2,000,000 characters can be read here. Pass `page`, or open it from code.');
  return { text: body, pages: kind === 'docx' ? undefined : pages };
}
