import { PymcpError } from './errors.ts';

export const MAX_JSON_VALUES = 500_000;
/** What a list, an object or a key costs to parse, copy and send on, beside a number or a string. */
const CONTAINER = 5;
const [QUOTE, BACKSLASH, COMMA, COLON, LIST, OBJECT] = Buffer.from('"\\,:[{');

/** Counts the values of JSON as it arrives. Parsing is one step that nothing interrupts, and its cost follows them. */
export class JsonBudget {
  #left = MAX_JSON_VALUES;
  #inString = false;
  #skip = 0;

  spend(chunk: Buffer): void {
    let at = this.#skip;
    for (; at < chunk.length; at++) {
      const byte = chunk[at];
      if (byte === QUOTE) this.#inString = !this.#inString;
      else if (this.#inString) at += Number(byte === BACKSLASH);
      else if (byte === COMMA) this.#left--;
      else if (byte === COLON || byte === LIST || byte === OBJECT) this.#left -= CONTAINER;
    }
    this.#skip = at - chunk.length;
    if (this.#left < 0)
      throw new PymcpError(
        'too_large',
        `The message has more than ${MAX_JSON_VALUES.toLocaleString('en')} JSON values, where a list, an object or a key counts as ${CONTAINER}.`,
        'Put the data in a file, or pass it as one string.',
      );
  }
}
