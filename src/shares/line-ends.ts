/** One in which the line ends show, and that gives the same bytes back. Python writes UTF-16 in this order. */
function encodingOf(bytes: Buffer): BufferEncoding {
  return bytes[0] === 0xff && bytes[1] === 0xfe && bytes.length % 2 === 0 ? 'utf16le' : 'latin1';
}

/** Undefined for a binary file, or one line. */
export function lineEndsOf(bytes: Buffer): 'LF' | 'CRLF' | 'mixed' | undefined {
  const text = bytes.toString(encodingOf(bytes));
  if (text.includes('\0') || !text.includes('\n')) return undefined;
  return !text.includes('\r\n') ? 'LF' : /(?<!\r)\n/.test(text) ? 'mixed' : 'CRLF';
}

export function withCrlf(bytes: Buffer): Buffer {
  const encoding = encodingOf(bytes);
  return Buffer.from(bytes.toString(encoding).replaceAll('\n', '\r\n'), encoding);
}

export function withLf(bytes: Buffer): Buffer {
  const encoding = encodingOf(bytes);
  return Buffer.from(bytes.toString(encoding).replaceAll('\r\n', '\n'), encoding);
}
