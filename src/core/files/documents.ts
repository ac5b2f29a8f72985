import { type ErrorCode, PymcpError } from '../../base/errors.ts';
import { type GuardedPath, shownPath } from '../../fs-guard/path.ts';
import type { ReplyTo } from '../../sandbox/messages.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Call } from '../call.ts';
import { pictureOf } from '../outcome.ts';

/** The endings of each kind's names. */
const KINDS = {
  pdf: 'pdf',
  docx: 'docx docm dotx dotm',
  pptx: 'pptx pptm ppsx ppsm potx',
  xlsx: 'xlsx xlsm xltx xltm',
  xlsb: 'xlsb',
  doc: 'doc',
  ppt: 'ppt pps',
  xls: 'xls',
  odt: 'odt ott',
  odp: 'odp',
  ods: 'ods',
  rtf: 'rtf',
  epub: 'epub',
};
const BY_ENDING = new Map(Object.entries(KINDS).flatMap(([kind, all]) => all.split(' ').map((each) => [each, kind])));
export const DOCUMENT_ENDINGS = [...BY_ENDING.keys()];
const WITHOUT_PAGES = ['docx', 'doc', 'odt', 'rtf', 'epub'];

/** So that going on from `next_offset` does not parse the whole file again. */
const lastRead = new WeakMap<
  Sandbox,
  { key: string; reply: ReplyTo<'document'> & { body: Buffer }; timer: NodeJS.Timeout }
>();
const KEPT_MS = 60_000;

type Cause = NonNullable<ReplyTo<'document'>['cause']>;
/** What is wrong with the file, and what to do. The guest's detail follows the first. */
const failuresOf = (kind: string): Record<Cause, [ErrorCode, string, string]> => ({
  encrypted: ['binary_file', 'is encrypted', 'Ask the user for a copy without a password.'],
  damaged: ['binary_file', `cannot be read as a ${kind} file, as it is damaged: `, 'Ask the user for a whole copy.'],
  text: [
    'binary_file',
    `is no ${kind} file, despite its name. It is `,
    'To read it as text, pass `encoding`, such as "utf-8".',
  ],
  other: ['binary_file', `is no ${kind} file, despite its name. It is `, 'Open it from code.'],
  too_large: ['too_large', 'is too large to read here: ', 'Open it from code, a part at a time.'],
  no_picture: ['invalid_argument', 'has no such picture to show: ', 'Pass another `picture`.'],
});

/** What its name or its first bytes say it is. Undefined for any other file. */
export function documentKind(path: string, head: Buffer): string | undefined {
  const byStart = { '%PDF-': 'pdf', '{\\rtf': 'rtf' }[head.toString('latin1', 0, 5)];
  return BY_ENDING.get(/\.(\w+)$/.exec(path.toLowerCase())?.[1] ?? '') ?? byStart;
}

/** Its text, as UTF-8. It is parsed in the sandbox. A PDF's `page` is also shown, and with `picture` only that is. */
export async function readDocument(
  call: Call,
  path: GuardedPath,
  named: string,
  { page, picture, offset, version }: { page?: number; picture?: number; offset: number; version: string },
): Promise<{ text: Buffer; kind: string; pages: number | undefined }> {
  const sandbox = await call.sandbox();
  const key = JSON.stringify([path, version, page, picture]);
  const kept = offset > 0 && lastRead.get(sandbox);
  const reply =
    kept && kept.key === key ? kept.reply : await sandbox.request('document', { path, kind: named, page, picture });
  clearTimeout(lastRead.get(sandbox)?.timer);
  lastRead.set(sandbox, { key, reply, timer: setTimeout(() => lastRead.delete(sandbox), KEPT_MS).unref() });
  const { body, kind, pages, cause } = reply;
  if (cause) {
    const [code, message, fix] = failuresOf(named)[cause];
    const detail = cause === 'encrypted' ? '' : reply.detail.replace(/\.$/, '');
    throw new PymcpError(code, `${shownPath(path)} ${message}${detail}.`, fix);
  }
  const hasPages = !WITHOUT_PAGES.includes(kind);
  if (page !== undefined && page > pages) {
    const has = hasPages ? `has ${pages}` : 'is read as one page';
    throw new PymcpError('invalid_argument', `\`page\` is ${page}, and ${shownPath(path)} ${has}.`);
  }
  if (kind !== named) call.notices.push(`Despite its name it is a ${kind} file, and was read as one.`);
  call.notices.push(...reply.notices);
  const shown = pictureOf(reply.picture);
  if (shown) call.pictures.push(shown);
  else if (kind === 'pdf') call.notices.push('This is its text. Pass `page` to see a page as a picture.');
  if (reply.cut)
    call.notices.push(
      'Only its beginning can be read here, of at most 2,000,000 characters. Pass `page`, or open it from code.',
    );
  return { text: body, kind, pages: hasPages ? pages : undefined };
}
