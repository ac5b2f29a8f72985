import { isAscii, isUtf8 } from 'node:buffer';
import { createRequire } from 'node:module';
import { PymcpError } from './errors.ts';

export interface Encoding {
  name: string;
  /** The detector's, which on a short text is often wrong. It may be one that cannot be decoded here. */
  guessed: boolean;
}

// Most text is clean UTF-8, which needs neither library, and the detector takes as long to load as the server to start.
const require = createRequire(import.meta.url);
const detector = (): typeof import('jschardet') => require('jschardet');
const iconv = (): typeof import('iconv-lite') => require('iconv-lite');

/** As much as the detector reads. */
export const SAMPLE_BYTES = 200_000;
const MARKS = {
  'utf-8-bom': Buffer.from('efbbbf', 'hex'),
  'utf-32le': Buffer.from('fffe0000', 'hex'),
  'utf-32be': Buffer.from('0000feff', 'hex'),
  'utf-16le': Buffer.from('fffe', 'hex'),
  'utf-16be': Buffer.from('feff', 'hex'),
};

/** What a byte-order mark says, or UTF-8 if it is that. Unless `whole`, the bytes may end inside a character. */
export function evidentEncoding(bytes: Buffer, whole = true): Encoding | undefined {
  const marked = Object.keys(MARKS).find((name) => markLength(bytes, name) > 0);
  const isPlain = () =>
    isUtf8(whole ? bytes : bytes.subarray(0, wholeCharacters(bytes, 'utf-8'))) && !bytes.includes(0);
  // ISO-2022 is valid UTF-8 too, and shifts to its letters by these bytes.
  return marked || (isPlain() && !bytes.includes('\x1b$')) ? { name: marked ?? 'utf-8', guessed: false } : undefined;
}

/** Undefined for binary data. */
export function guessEncoding(bytes: Buffer): Encoding | undefined {
  // A long start in ASCII tells it nothing.
  let start = 0;
  const tellsNothing = (part: Buffer): boolean => isAscii(part) && !part.includes(0);
  while (start + 4096 < bytes.length && tellsNothing(bytes.subarray(start, start + 4096))) start += 4096;
  const found = detector().detect(bytes.subarray(start, start + SAMPLE_BYTES)).encoding;
  return found ? { name: usualName(found), guessed: true } : undefined;
}

export function detectEncoding(bytes: Buffer, whole = true): Encoding | undefined {
  return evidentEncoding(bytes, whole) ?? guessEncoding(bytes);
}

/** A caller's name for one. Where that leaves the order of bytes open, the file's `head` tells. */
export function encodingNamed(given: string, head: Buffer = Buffer.alloc(0)): Encoding {
  const name = usualName(given.slice(0, 100));
  if (!isSupported(name))
    throw new PymcpError(
      'invalid_argument',
      `\`encoding\` is ${JSON.stringify(given.slice(0, 100))}, which is not known here.`,
      'Pass a name such as utf-8, windows-1252, cp932, gbk or latin-1, or open the file from code.',
    );
  const order = /^utf-\d\d$/.test(name) ? (markLength(head, `${name}be`) > 0 ? 'be' : 'le') : '';
  return { name: name + order, guessed: false };
}

function usualName(given: string): string {
  const name = given.trim().toLowerCase();
  const [, bits, rest = ''] = /^(?:utf|u)(8|16|32)(le|be|bom|sig)?$/.exec(name.replace(/[^a-z\d]/g, '')) ?? [];
  return bits ? `utf-${bits}${rest.replace(/bom|sig/, '-bom')}` : name;
}

export function isSupported(name: string): boolean {
  // The library has codecs that are no character sets too, and some whose bytes depend on what came before.
  return (
    /^utf-(8(-bom)?|(16|32)(le|be)?)$/.test(name) ||
    (!/hex|base64|utf|ucs|cesu|unicode|internal|bcs|^[\W_]/.test(name) && iconv().encodingExists(name))
  );
}

export const isUnicode = (name: string): boolean => name.startsWith('utf-');

/** The bytes of a code unit. */
export const widthOf = (name: string): number => (isUnicode(name) ? parseInt(name.slice(4)) / 8 : 1);

/** For a notice or an error. */
export function aboutGuess(path: string, { name }: Encoding): string {
  return `${path} is not plain UTF-8, and its encoding is guessed to be ${name}.`;
}

export function markLength(head: Buffer, name: string): number {
  const mark = MARKS[name as keyof typeof MARKS] as Buffer | undefined;
  return mark && head.subarray(0, mark.length).equals(mark) ? mark.length : 0;
}

/** How many of the bytes are left when a character that is cut off at the end is dropped. They begin with one. */
export function wholeCharacters(bytes: Buffer, name: string): number {
  if (!isUnicode(name)) {
    const ends = [0, 1, 2, 3].map((back) => bytes.length - back);
    return ends.find((end) => end > 0 && !decode(bytes.subarray(0, end), name).endsWith('\ufffd')) ?? bytes.length;
  }
  if (widthOf(name) > 1) {
    const whole = bytes.length - (bytes.length % widthOf(name));
    const high = widthOf(name) === 2 ? (bytes[name === 'utf-16le' ? whole - 1 : whole - 2] ?? 0) : 0;
    return (high & 0xfc) === 0xd8 ? whole - 2 : whole;
  }
  for (let back = 1; back <= 3 && back <= bytes.length; back++) {
    const byte = bytes[bytes.length - back] ?? 0;
    if (byte < 0x80) break;
    if (byte >= 0xc0) return back < (byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : 2) ? bytes.length - back : bytes.length;
  }
  return bytes.length;
}

export function decode(bytes: Buffer, name: string): string {
  return name.startsWith('utf-8') ? bytes.toString() : iconv().decode(bytes, name, { stripBOM: false });
}

/** Without a byte-order mark. Undefined if the encoding lacks one of the characters. */
export function encode(text: string, name: string): Buffer | undefined {
  if (name.startsWith('utf-8')) return Buffer.from(text);
  const bytes = iconv().encode(text, name);
  return decode(bytes, name) === text ? bytes : undefined;
}

/** A whole text file as people save it. */
export function decodeText(bytes: Buffer, encoding = detectEncoding(bytes)): string {
  const name = encoding && isSupported(encoding.name) ? encoding.name : 'utf-8';
  return decode(bytes.subarray(markLength(bytes, name)), name);
}

/** The same, with its line ends as LF. */
export function decodeFile(bytes: Buffer, encoding?: Encoding): string {
  return decodeText(bytes, encoding).replace(/\r\n?/g, '\n');
}

/** Python source, which may name its encoding in one of its first two lines. No guess decides what runs. */
export function decodeSource(bytes: Buffer): string {
  const named = /^(?:.*\n)?[ \t\f]*#.*?coding[:=][ \t]*([\w.-]+)/.exec(
    bytes.toString('latin1', 0, 1000).replaceAll('\r', ''),
  )?.[1];
  if (named && !/^utf/i.test(named) && isSupported(named)) return decode(bytes, named);
  const encoding = evidentEncoding(bytes);
  if (encoding) return decodeFile(bytes, encoding);
  throw new PymcpError('unreadable_text', 'The program is not UTF-8, and names no other encoding.');
}
