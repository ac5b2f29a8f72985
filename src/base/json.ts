import { StringDecoder } from 'node:string_decoder';
import { PymcpError } from './errors.ts';
import { timeSlices } from './time-slices.ts';

// JSON of a caller's, of any size and shape, without holding up other callers.

export const MAX_JSON_VALUES = 500_000;
/** What a list, an object or a key costs to parse, copy and send on, beside a number or a string. */
const CONTAINER = 5;
const [QUOTE, BACKSLASH, COMMA, COLON, LIST, OBJECT] = Buffer.from('"\\,:[{');
const SLICE = 1 << 16;

/** Decodes JSON as it arrives, and counts its values. Parsing is one step that nothing interrupts, and its cost follows them. */
export class JsonText {
  text = '';
  readonly #decoder = new StringDecoder();
  #left = MAX_JSON_VALUES;
  #inString = false;
  #skip = 0;

  add(chunk: Buffer): void {
    let [at, left, inString] = [this.#skip, this.#left, this.#inString];
    for (; at < chunk.length; at++) {
      const byte = chunk[at];
      if (byte === QUOTE) inString = !inString;
      else if (inString) at += Number(byte === BACKSLASH);
      else if (byte === COMMA) left--;
      else if (byte === COLON || byte === LIST || byte === OBJECT) left -= CONTAINER;
    }
    [this.#skip, this.#left, this.#inString] = [at - chunk.length, left, inString];
    if (left < 0)
      throw new PymcpError(
        'too_large',
        `The message has more than ${MAX_JSON_VALUES.toLocaleString('en')} JSON values, where a list, an object or a key counts as ${CONTAINER}.`,
        'Put the data in a file, or pass it as one string.',
      );
    this.text += this.#decoder.write(chunk);
  }

  take(): string {
    const { text } = this;
    this.text = '';
    return text;
  }
}

/** What `JSON.stringify` gives, as bytes, made a slice at a time. A bigint is an integer. */
export async function encodeJson(value: unknown): Promise<Buffer[]> {
  const [parts, pause] = [[] as Buffer[], timeSlices()];
  let pending = '';
  for (const piece of piecesOf(value)) {
    pending += piece;
    if (pending.length < SLICE) continue;
    parts.push(Buffer.from(pending));
    pending = '';
    await pause();
  }
  return [...parts, Buffer.from(pending)];
}

function* piecesOf(value: unknown): Generator<string> {
  if (typeof value === 'string' && value.length > SLICE) {
    yield '"';
    // Half a character is written as an escape, and two such make the whole again.
    for (let at = 0; at < value.length; at += SLICE) yield JSON.stringify(value.slice(at, at + SLICE)).slice(1, -1);
    yield '"';
  } else if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) {
      yield index === 0 ? '[' : ',';
      yield* piecesOf(item);
    }
    yield value.length === 0 ? '[]' : ']';
  } else if (typeof value === 'object' && value !== null) {
    let opening = '{';
    for (const key in value) {
      const item = (value as Record<string, unknown>)[key];
      if (item === undefined) continue;
      yield opening;
      yield* piecesOf(key);
      yield ':';
      yield* piecesOf(item);
      opening = ',';
    }
    yield opening === '{' ? '{}' : '}';
  } else yield typeof value === 'bigint' ? String(value) : JSON.stringify(value);
}
