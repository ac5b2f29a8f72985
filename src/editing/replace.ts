import { decode, detectEncoding, encode, markLength, type TextEncoding } from '../base/encodings.ts';
import { PymcpError } from '../base/errors.ts';
import { nearestText } from './nearest.ts';

export interface Edit {
  oldText: string;
  newText: string;
  all: boolean;
}

export interface Edited {
  content: Buffer;
  before: string;
  after: string;
  count: number;
}

/** Replaces text in a file's bytes. Every byte outside the matches stays, and the new text takes the file's encoding and line ends. */
export function replaceIn(content: Buffer, edit: Edit, name: string): Edited {
  const encoding = detectEncoding(content);
  if (!encoding) throw new PymcpError('binary_file', `${name} is a binary file.`, 'Change it from code.');
  const wide = encoding.startsWith('utf-16');
  const start = markLength(content, encoding);
  const end = wide ? content.length & ~1 : content.length;
  // One character for each byte or UTF-16 unit, so that bytes which are not valid text come through unharmed.
  const units = (bytes: Buffer): string => (wide ? decode(bytes, encoding) : bytes.toString('latin1'));
  const bytesOf = (text: string): Buffer => (wide ? (encode(text, encoding) as Buffer) : Buffer.from(text, 'latin1'));
  const text = units(content.subarray(start, end));
  const before = decode(content.subarray(start, end), encoding);
  const needle = encode(edit.oldText, encoding);
  const { spans, literal } = needle ? find(text, units(needle)) : { spans: [], literal: true };
  if (spans.length === 0)
    throw new PymcpError('no_match', `\`old_text\` is not in ${name}.${nearestText(before, edit.oldText)}`);
  if (spans.length > 1 && !edit.all) {
    const lines = spans.slice(0, 10).map(([from]) => text.slice(0, from).split('\n').length);
    throw new PymcpError(
      'ambiguous_match',
      `\`old_text\` is in ${name} ${spans.length} times, at lines ${lines.join(', ')}${spans.length > 10 ? ' and on' : ''}.`,
    );
  }
  const replacement = units(encodeNew(edit.newText, encoding, name));
  const edited = bytesOf(splice(text, spans, replacement, literal));
  return {
    content: Buffer.concat([content.subarray(0, start), edited, content.subarray(end)]),
    before,
    after: decode(edited, encoding),
    count: spans.length,
  };
}

type Span = [from: number, to: number];

/** LF matches CRLF. Text that holds a CR and matches as it stands is taken literally, so that line ends can be edited too. */
function find(text: string, needle: string): { spans: Span[]; literal: boolean } {
  const exact = needle.includes('\r') ? occurrences(text, needle) : [];
  if (exact.length > 0) return { spans: exact, literal: true };
  let [plain, real] = [0, 0];
  const toReal = (position: number): number => {
    for (; plain < position; plain++) real += text.startsWith('\r\n', real) ? 2 : 1;
    return real;
  };
  const found = occurrences(text.replaceAll('\r\n', '\n'), needle.replaceAll('\r\n', '\n'));
  return { spans: found.map(([from, to]) => [toReal(from), toReal(to)]), literal: false };
}

function occurrences(text: string, needle: string): Span[] {
  const spans: Span[] = [];
  for (let at = text.indexOf(needle); at >= 0; at = text.indexOf(needle, at + needle.length))
    spans.push([at, at + needle.length]);
  return spans;
}

const MAX_EDITED_UNITS = 16 << 20;

function splice(text: string, spans: Span[], replacement: string, literal: boolean): string {
  if (text.length + spans.length * replacement.length > MAX_EDITED_UNITS)
    throw new PymcpError('too_large', 'The file would grow past 16 MB.');
  const lastLineEnd = text.lastIndexOf('\n');
  let [done, lineEnd, result] = [0, -1, ''];
  for (const [from, to] of spans) {
    if (lineEnd < from) lineEnd = from > lastLineEnd ? lastLineEnd : text.indexOf('\n', from);
    const keep = literal || lineEnd < 0;
    result +=
      text.slice(done, from) +
      (keep ? replacement : replacement.replace(/\r?\n/g, text[lineEnd - 1] === '\r' ? '\r\n' : '\n'));
    done = to;
  }
  return result + text.slice(done);
}

function encodeNew(text: string, encoding: TextEncoding, name: string): Buffer {
  const bytes = encode(text, encoding);
  if (bytes) return bytes;
  throw new PymcpError(
    'invalid_argument',
    `${name} is in ${encoding}, which lacks a character of \`new_text\`.`,
    'Write the whole file anew as utf-8.',
  );
}
