import { isUtf8 } from 'node:buffer';

export const textEncodings = ['utf-8', 'utf-8-bom', 'utf-16le', 'utf-16be', 'windows-1252'] as const;
export type TextEncoding = (typeof textEncodings)[number];

// Node's own decoder reads this encoding as Latin-1 in some releases. Unassigned bytes keep their number.
const WINDOWS_1252 = '€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ';
const CHARACTERS = Uint16Array.from({ length: 256 }, (_, byte) => WINDOWS_1252.charCodeAt(byte - 0x80) || byte);
const BYTES = new Uint8Array(1 << 16);
for (const [byte, code] of CHARACTERS.entries()) BYTES[code] = byte;

/** Undefined for binary data. `head` is the start of the file; unless `whole`, it may end inside a character. */
export function detectEncoding(head: Buffer, whole = true): TextEncoding | undefined {
  if (head[0] === 0xef && head[1] === 0xbb && head[2] === 0xbf) return 'utf-8-bom';
  if (head[0] === 0xff && head[1] === 0xfe) return 'utf-16le';
  if (head[0] === 0xfe && head[1] === 0xff) return 'utf-16be';
  if (head.includes(0)) return unmarkedUtf16(head);
  if (isUtf8(whole ? head : head.subarray(0, wholeCharacters(head, 'utf-8')))) return 'utf-8';
  let controls = 0;
  for (let at = 0; at < head.length; at++) {
    const byte = head[at] as number;
    if (byte < 9 || (byte > 13 && byte < 27)) controls++;
  }
  return controls > head.length / 50 ? undefined : 'windows-1252';
}

/** Latin text in UTF-16 has a zero in every other byte, and none in the rest. */
function unmarkedUtf16(head: Buffer): TextEncoding | undefined {
  const units = Math.min(head.length, 4096) >> 1;
  for (const [encoding, low] of [
    ['utf-16le', 0],
    ['utf-16be', 1],
  ] as const) {
    let plain = 0;
    for (let unit = 0; unit < units; unit++) {
      const byte = head[2 * unit + low] ?? 0;
      if (head[2 * unit + 1 - low] === 0 && (byte >= 32 || byte === 9 || byte === 10 || byte === 13)) plain++;
    }
    if (units > 1 && plain >= units * 0.9) return encoding;
  }
  return undefined;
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
  if (encoding === 'windows-1252') {
    const wide = new Uint16Array(bytes.length);
    for (let at = 0; at < bytes.length; at++) wide[at] = CHARACTERS[bytes[at] as number] as number;
    return Buffer.from(wide.buffer).toString('utf16le');
  }
  if (encoding === 'utf-16be')
    return Buffer.from(bytes.subarray(0, bytes.length & ~1))
      .swap16()
      .toString('utf16le');
  return bytes.toString(encoding === 'utf-16le' ? 'utf16le' : 'utf8');
}

/** Without a byte-order mark. Undefined if the encoding lacks one of the characters. */
export function encode(text: string, encoding: TextEncoding): Buffer | undefined {
  if (encoding === 'windows-1252') {
    const narrow = Buffer.allocUnsafe(text.length);
    for (let at = 0; at < text.length; at++) {
      const code = text.charCodeAt(at);
      if (code > 0xff && !BYTES[code]) return undefined;
      narrow[at] = BYTES[code] || code;
    }
    return narrow;
  }
  if (encoding === 'utf-16be') return Buffer.from(text, 'utf16le').swap16();
  return Buffer.from(text, encoding === 'utf-16le' ? 'utf16le' : 'utf8');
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
  try {
    return named && !/^(utf|cp1252|latin.?1$)/i.test(named)
      ? new TextDecoder(named.replace(/^euc_/, 'euc-')).decode(bytes)
      : decodeFile(bytes);
  } catch {
    return decodeFile(bytes);
  }
}
