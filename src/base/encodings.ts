import { isUtf8 } from 'node:buffer';
import { createRequire } from 'node:module';

export const textEncodings = ['utf-8', 'utf-8-bom', 'utf-16le', 'utf-16be', 'windows-1252'] as const;
export type TextEncoding = (typeof textEncodings)[number];

// Most text is clean UTF-8, which needs neither library, and the detector takes as long to load as the server to start.
const require = createRequire(import.meta.url);
const detector = (): typeof import('jschardet') => require('jschardet');
const iconv = (): typeof import('iconv-lite') => require('iconv-lite');

const SAMPLE_BYTES = 8192;
const ESCAPE = 0x1b;
const CANDIDATES = ['utf-8', 'utf-8-sig', 'utf-16', 'utf-16-le', 'utf-16-be', 'cp1252'];

/** Undefined for binary data. `head` is the start of the file; unless `whole`, it may end inside a character. */
export function detectEncoding(head: Buffer, whole = true): TextEncoding | undefined {
  const bytes = whole ? head : head.subarray(0, wholeCharacters(head, 'utf-8'));
  const utf8 = markLength(bytes, 'utf-8-bom') > 0 ? 'utf-8-bom' : 'utf-8';
  if (isUtf8(bytes) && !bytes.includes(0)) return utf8;
  // The detector would take a coloured log for binary data.
  const sample = head.subarray(0, SAMPLE_BYTES).map((byte) => (byte === ESCAPE ? 0x20 : byte));
  const found = detector().detect(sample, { detectEncodings: CANDIDATES }).encoding?.toLowerCase();
  if (found?.startsWith('utf-16')) return found.endsWith('be') || head[0] === 0xfe ? 'utf-16be' : 'utf-16le';
  if (!found || bytes.includes(0)) return undefined;
  return utf8 === 'utf-8-bom' || isMostlyUtf8(bytes) ? utf8 : 'windows-1252';
}

/** Detectors give up on UTF-8 at its first bad byte. But other text hardly ever holds a valid sequence. */
function isMostlyUtf8(bytes: Buffer): boolean {
  const text = bytes.toString();
  let balance = 0;
  for (let at = 0; at < text.length; at++) if (text.charCodeAt(at) > 0x7f) balance += text[at] === '\ufffd' ? -1 : 1;
  return balance >= 0;
}

export function markLength(head: Buffer, encoding: TextEncoding): number {
  if (encoding === 'utf-8-bom') return head[0] === 0xef && head[1] === 0xbb ? 3 : 0;
  return encoding.startsWith('utf-16') && head.length > 1 && [0xfffe, 0xfeff].includes(head.readUInt16BE(0)) ? 2 : 0;
}

/** How many of the bytes are left when a character that is cut off at the end is dropped. */
export function wholeCharacters(bytes: Buffer, encoding: TextEncoding): number {
  if (encoding === 'windows-1252') return bytes.length;
  if (encoding.startsWith('utf-16')) {
    const even = bytes.length & ~1;
    const high = bytes[encoding === 'utf-16le' ? even - 1 : even - 2] ?? 0;
    return (high & 0xfc) === 0xd8 ? even - 2 : even;
  }
  for (let back = 1; back <= 3 && back <= bytes.length; back++) {
    const byte = bytes[bytes.length - back] ?? 0;
    if (byte < 0x80) break;
    if (byte >= 0xc0) return back < (byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : 2) ? bytes.length - back : bytes.length;
  }
  return bytes.length;
}

export function decode(bytes: Buffer, encoding: TextEncoding): string {
  return encoding.startsWith('utf-8') ? bytes.toString() : iconv().decode(bytes, encoding, { stripBOM: false });
}

/** Without a byte-order mark. Undefined if the encoding lacks one of the characters. */
export function encode(text: string, encoding: TextEncoding): Buffer | undefined {
  if (encoding.startsWith('utf-8')) return Buffer.from(text);
  const bytes = iconv().encode(text, encoding);
  return decode(bytes, encoding) === text ? bytes : undefined;
}

/** A whole text file as people save it. */
export function decodeText(bytes: Buffer): string {
  const encoding = detectEncoding(bytes) ?? 'utf-8';
  return decode(bytes.subarray(markLength(bytes, encoding)), encoding);
}

/** The same, with its line ends as LF. */
export function decodeFile(bytes: Buffer): string {
  return decodeText(bytes).replace(/\r\n?/g, '\n');
}

/** Python source, which may also name its encoding in one of its first two lines. */
export function decodeSource(bytes: Buffer): string {
  const named = /^(?:.*\n)?[ \t\f]*#.*?coding[:=][ \t]*([\w.-]+)/.exec(
    bytes.toString('latin1', 0, 1000).replaceAll('\r', ''),
  )?.[1];
  return named && !/^utf/i.test(named) && iconv().encodingExists(named)
    ? iconv().decode(bytes, named)
    : decodeFile(bytes);
}
