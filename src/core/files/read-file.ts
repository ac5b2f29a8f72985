import { isUtf8 } from 'node:buffer';
import {
  aboutGuess,
  decode,
  encodingNamed,
  evidentEncoding,
  guessEncoding,
  isSupported,
  markLength,
  SAMPLE_BYTES,
  wholeCharacters,
  widthOf,
} from '../../base/encodings.ts';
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
  encoding?: string;
  page?: number;
  picture?: number;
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
  const [{ body, size, version }, start] = await Promise.all([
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
  const head = start?.body ?? body;
  const isPicture = !args.encoding && PICTURE.test(head.toString('latin1', 0, 12));
  const named = args.encoding || isPicture ? undefined : documentKind(file, head);
  if (named) {
    const { text, kind, pages } = await readDocument(call, file, named, { ...args, offset, version });
    const from = offset + brokenStart(text.subarray(offset), offset, 'utf-8');
    const end = from + wholeCharacters(text.subarray(from, from + Math.max(max_bytes, 4)), 'utf-8');
    const next_offset = end < text.length ? end : undefined;
    return ok({ content: text.toString('utf8', from, end), encoding: kind, size, pages, next_offset });
  }
  if (args.page !== undefined || args.picture !== undefined)
    throw new PymcpError(
      'invalid_argument',
      '`page` and `picture` are for a document, read with no `encoding`.',
      'Use `offset`.',
    );
  if (offset > size) call.notices.push('`offset` lies past the end of the file.');
  if (args.encoding === 'base64') return page(body.toString('base64', 0, max_bytes), 'base64', offset + max_bytes);
  if (isPicture && size <= 32 * MB) {
    const picture = pictureOf((await sandbox.request('picture', { path: file })).data);
    if (picture) {
      call.pictures.push(picture);
      call.notices.push('It is a picture, and is shown as one. For its bytes, pass `encoding: "base64"`.');
      return ok({ content: '', encoding: 'image', size });
    }
  }
  // A legacy file passes for UTF-8 until its first accented letter, so a later page has a say.
  const begun = head.subarray(0, wholeCharacters(head, 'utf-8'));
  const seen = start ? Buffer.concat([begun, body.subarray(brokenStart(body, offset, 'utf-8'))]) : body;
  let found = args.encoding ? encodingNamed(args.encoding, head) : evidentEncoding(seen, offset + body.length >= size);
  if (!found) {
    const { body: sample } = await read(0, SAMPLE_BYTES);
    found = guessEncoding(evidentEncoding(sample, false) ? body : sample);
  }
  if (!found) throw new PymcpError('binary_file', `${shownPath(file)} is a binary file of ${formatBytes(size)}.`);
  const encoding = found.name;
  if (!isSupported(encoding))
    throw new PymcpError(
      'unreadable_text',
      `${aboutGuess(shownPath(file), found)} That one cannot be decoded here.`,
      'Pass another as `encoding`, such as "utf-8" for a file with a few bad bytes, or open it from code.',
    );
  const from = offset === 0 ? markLength(head, encoding) : brokenStart(body, offset, encoding);
  if (from > 0 && offset > 0)
    call.notices.push(`\`offset\` lies inside a character, so the page starts at ${offset + from}.`);
  const wanted = body.subarray(from, Math.max(max_bytes, from + 4));
  const length = offset + from + wanted.length >= size ? wanted.length : wholeCharacters(wanted, encoding);
  const text = decode(wanted.subarray(0, length), encoding);
  if (found.guessed)
    call.notices.push(
      `${aboutGuess('It', found)} If letters look wrong, pass another as \`encoding\`, such as "windows-1252", or "utf-8" for a file with a few bad bytes.`,
    );
  if (text.includes('\ufffd') && !(encoding.startsWith('utf-8') && isUtf8(wanted.subarray(0, length))))
    call.notices.push(`Bytes that are not valid in ${encoding} are shown as \ufffd.`);
  return page(text, encoding, offset + from + length);
}

/** How many bytes at the start of a page belong to a character that began before it, where that can be told. */
function brokenStart(page: Buffer, offset: number, encoding: string): number {
  if (!encoding.startsWith('utf-8')) return (widthOf(encoding) - (offset % widthOf(encoding))) % widthOf(encoding);
  return Math.max(
    0,
    page.subarray(0, 4).findIndex((byte) => (byte & 0xc0) !== 0x80),
  );
}
