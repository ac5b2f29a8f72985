import { decode, encode, isUnicode, widthOf } from '../../../base/encodings.ts';

/** Bytes, or the code units of UTF-16 or UTF-32. Editing these leaves alone whatever is not valid text. */
export type Units = Uint8Array | Uint16Array | Uint32Array;

/** One encoding's units. */
export class Alphabet {
  readonly encoding: string;
  readonly cr: number;
  readonly lf: number;
  readonly #array: { new (length: number): Units; new (buffer: ArrayBufferLike, at: number, length: number): Units };

  constructor(encoding: string) {
    this.encoding = encoding;
    this.#array = { 2: Uint16Array, 4: Uint32Array }[widthOf(encoding)] ?? Uint8Array;
    [this.cr = 0, this.lf = 0] = this.encode('\r\n') ?? [];
  }

  /** Bytes that do not fill a last unit are left out. */
  unitsOf(bytes: Buffer): Units {
    const width = widthOf(this.encoding);
    const { buffer, byteOffset } = bytes.byteOffset % width === 0 ? bytes : new Uint8Array(bytes);
    return new this.#array(buffer, byteOffset, Math.floor(bytes.length / width));
  }

  /**
   * Tells, for places in rising order, whether a character begins there. In Shift JIS, GBK and the like, the second
   * byte of one can be that of `\` or a letter.
   */
  beginnings(units: Units): (at: number) => boolean {
    const pairs = Buffer.from('\x88\xa1\xb0\xa1', 'latin1');
    if (isUnicode(this.encoding) || decode(pairs, this.encoding).length === pairs.length) return () => true;
    let known = 0;
    return (at) => {
      // No character has one of these but as its last byte.
      const isLast = (unit = 0): boolean => unit < 0x30 || (unit > 0x39 && unit < 0x80);
      let start = at;
      while (start > known && !isLast(units[start - 1])) start--;
      const begins = start === at || !this.decode(units.subarray(start, at)).match(/\ufffd\d?$/);
      known = begins ? at : start;
      return begins;
    };
  }

  /** Undefined if the encoding lacks one of the characters. */
  encode(text: string): Units | undefined {
    const bytes = encode(text, this.encoding);
    return bytes && this.unitsOf(bytes);
  }

  decode(units: Units): string {
    return decode(bytesOf(units), this.encoding);
  }

  allocate(length: number): Units {
    return new this.#array(length);
  }

  withLineEnds(units: Units, crlf: boolean): Units {
    const { cr, lf } = this;
    if (!units.includes(lf)) return units;
    const result = this.allocate(units.length * (crlf ? 2 : 1));
    let length = 0;
    for (let at = 0; at < units.length; at++) {
      const unit = units[at] as number;
      if (unit === lf && crlf) result[length++] = cr;
      if (unit !== cr || units[at + 1] !== lf) result[length++] = unit;
    }
    return result.subarray(0, length);
  }

  countLines(units: Units): number {
    let count = 0;
    for (let at = 0; at < units.length; at++) if (units[at] === this.lf) count++;
    return count;
  }
}

export function bytesOf(units: Units): Buffer {
  return Buffer.from(units.buffer, units.byteOffset, units.byteLength);
}
