import { decode, encode, type TextEncoding } from '../../../base/encodings.ts';

/** Bytes, or UTF-16 code units. Editing these leaves alone whatever is not valid text. */
export type Units = Uint8Array | Uint16Array;

/** One encoding's units. */
export class Alphabet {
  readonly encoding: TextEncoding;
  readonly cr: number;
  readonly lf: number;
  readonly #wide: boolean;

  constructor(encoding: TextEncoding) {
    this.encoding = encoding;
    this.#wide = encoding.startsWith('utf-16');
    [this.cr = 0, this.lf = 0] = this.encode('\r\n') ?? [];
  }

  /** An odd last byte of UTF-16 is left out. */
  unitsOf(bytes: Buffer): Units {
    if (!this.#wide) return new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length);
    const { buffer, byteOffset } = bytes.byteOffset % 2 === 0 ? bytes : new Uint8Array(bytes);
    return new Uint16Array(buffer, byteOffset, bytes.length >> 1);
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
    return this.#wide ? new Uint16Array(length) : new Uint8Array(length);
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
