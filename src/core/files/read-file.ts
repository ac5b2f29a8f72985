import { decode, detectEncoding, markLength, type TextEncoding, wholeCharacters } from '../../base/encodings.ts';
import { PymcpError } from '../../base/errors.ts';
import { formatBytes, MB } from '../../base/text.ts';
import { shownPath } from '../../fs-guard/path.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome, pictureOf } from '../outcome.ts';
import { documentKind, readDocument } from './documents.ts';

export interface ReadArguments {
  path: string;
  offset: number;
  max_bytes: number;
  encoding?: TextEncoding | 'base64';
  page?: number;
}

export interface ReadFields {
  content: string;
  encoding: string;
  size: number;
  next_offset?: number;
  pages?: number;
}

const HEAD_BYTES = 8192;
const PICTURE = /^(\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF.{4}WEBP)/s;

export async function readFile(
  call: Call,
  { offset, max_bytes, ...args }: ReadArguments,
): Promise<Outcome<ReadFields>> {
  const file = call.path(args.path);
  const sandbox = await call.sandbox();
  const read = (from: number, length: number) => sandbox.request('read', { path: file, offset: from, length });
  const [{ body, size }, start] = await Promise.all([
    read(offset, Math.max(max_bytes, HEAD_BYTES)),
    offset > 0 ? read(0, HEAD_BYTES) : undefined,
  ]);
  const page = (content: string, encoding: string, end: number): Outcome<ReadFields> =>
    ok({
      content,
      encoding,
      size,
      next_offset: end < size ? end : undefined,
    });
  const kind = args.encoding ? undefined : documentKind(file, start?.body ?? body);
  if (kind) {
    const { text, pages } = await readDocument(call, file, kind, args.page);
    const from = offset + brokenStart(text.subarray(offset), offset, 'utf-8');
    const end = from + wholeCharacters(text.subarray(from, from + Math.max(max_bytes, 4)), 'utf-8');
    const next_offset = end < text.length ? end : undefined;
    return ok({ content: text.toString('utf8', from, end), encoding: kind, size, pages, next_offset });
  }
  if (args.page !== undefined)
    throw new PymcpError(
      'invalid_argument',
      '`page` is for a PDF, a presentation or a workbook, read with no `encoding`.',
      'Use `offset`.',
    );
  if (offset > size) call.notices.push('`offset` lies past the end of the file.');
  if (args.encoding === 'base64') return page(body.toString('base64', 0, max_bytes), 'base64', offset + max_bytes);
  const head = start?.body ?? body;
  if (!args.encoding && size <= 32 * MB && PICTURE.test(head.toString('latin1', 0, 12))) {
    const picture = pictureOf((await sandbox.request('picture', { path: file })).data);
    if (picture) {
      call.pictures.push(picture);
      call.notices.push('It is a picture, and is shown as one. For its bytes, pass `encoding: "base64"`.');
      return ok({ content: '', encoding: 'image', size });
    }
  }
  const recognised = args.encoding ?? detectEncoding(head, head.length === size);
  if (!recognised) throw new PymcpError('binary_file', `${shownPath(file)} is a binary file of ${formatBytes(size)}.`);
  const skip = offset === 0 ? markLength(head, recognised) : brokenStart(body, offset, recognised);
  // A windows-1252 file passes for UTF-8 until its first accented letter, so a later page has a say.
  const later = start && !args.encoding && recognised === 'utf-8';
  const known =
    later &&
    detectEncoding(
      Buffer.concat([head.subarray(0, wholeCharacters(head, 'utf-8')), body.subarray(skip)]),
      offset + body.length >= size,
    );
  const encoding = known === 'windows-1252' ? known : recognised;
  const from = encoding === recognised ? skip : 0;
  if (from > 0 && offset > 0)
    call.notices.push(`\`offset\` lies inside a character, so the page starts at ${offset + from}.`);
  const wanted = body.subarray(from, Math.max(max_bytes, from + 4));
  const length = offset + from + wanted.length >= size ? wanted.length : wholeCharacters(wanted, encoding);
  return page(decode(wanted.subarray(0, length), encoding), encoding, offset + from + length);
}

/** How many bytes at the start of a page belong to a character that began before it. */
function brokenStart(page: Buffer, offset: number, encoding: TextEncoding): number {
  if (encoding.startsWith('utf-16')) return offset % 2;
  return encoding === 'windows-1252'
    ? 0
    : Math.max(
        0,
        page.subarray(0, 4).findIndex((byte) => (byte & 0xc0) !== 0x80),
      );
}
