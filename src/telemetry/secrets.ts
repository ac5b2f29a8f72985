import { attempt } from '../base/errors.ts';
const MASK = '[masked]';
// Masking anything shorter would garble ordinary output.
const MIN_LENGTH = 4;
// The same for a part of a secret, which says less.
const MIN_PART = 8;
/** What follows and precedes a place where a value, a line or a page was cut. */
const AFTER_CUT = /^(?:$|['"]? ?…|\n\[… |\.\.\.)/;
const BEFORE_CUT = /(?:^|…\]\n|…|\.\.\.)$/;

/** Values that must not appear in a result, a log or the audit log. */
export class Secrets {
  #values: string[] = [];
  #inParts: string[] = [];

  /** For a value that whoever chooses the text may know anyway. */
  add(value: string | undefined): void {
    this.#inParts = [...new Set([...this.#inParts, ...this.addWhole(value)])].sort((a, b) => b.length - a.length);
  }

  /** No part of it is masked, since that would tell a guesser how much is right. Returns its spellings. */
  addWhole(value: string | undefined): string[] {
    if (!value || value.length < MIN_LENGTH) return [];
    // A diff, a table or an error can show the lines of a key apart.
    const lines = value.split(/\r?\n/).map((line) => line.trim());
    const forms = [value, ...lines.filter((line) => line.length >= 2 * MIN_PART)].flatMap(spellingsOf);
    this.#values = [...new Set([...this.#values, ...forms])].sort((a, b) => b.length - a.length);
    return forms;
  }

  /** The password of a URL, or its user where that is all it has. */
  addFromUrl(text: string | undefined): void {
    const url = text && URL.canParse(text) ? new URL(text) : undefined;
    if (url) this.add(unescapePart(url.password || url.username));
  }

  /** Also the part of a secret that a cut has left. */
  mask(text: string): string {
    const whole = this.#values.reduce((masked, value) => masked.replaceAll(value, MASK), text);
    return this.#inParts.reduce((masked, value) => maskEnds(maskBeginnings(masked, value), value), whole);
  }

  /** For data whose keys are ours. */
  maskAll<T>(value: T): T {
    return this.#values.length === 0 ? value : mapStrings(value, (text) => this.mask(text));
  }

  /** For data that code has made, where a key or a number can be the secret too. */
  maskData(value: unknown): unknown {
    if (this.#values.length === 0 || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => this.maskData(item));
    if (typeof value === 'object')
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [this.mask(key), this.maskData(item)]));
    if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'bigint') return value;
    const masked = this.mask(String(value));
    return masked === String(value) ? value : masked;
  }

  /** How many bytes at the end could be the start of a secret, and so must wait for what follows. */
  undecided(bytes: Buffer): number {
    return Math.max(0, ...this.#values.map((value) => overlap(bytes, Buffer.from(value))));
  }

  /** For a stream of bytes: holds back only an end that could be the start of a secret. */
  async *maskStream(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    const values = this.#values.map((value) => Buffer.from(value).toString('latin1'));
    if (values.length === 0) return yield* chunks;
    let held: Buffer = Buffer.alloc(0);
    for await (const chunk of chunks) {
      const text = Buffer.concat([held, chunk]).toString('latin1');
      const bytes = Buffer.from(
        values.reduce((masked, value) => masked.replaceAll(value, MASK), text),
        'latin1',
      );
      const cut = bytes.length - this.undecided(bytes);
      held = bytes.subarray(cut);
      if (cut > 0) yield bytes.subarray(0, cut);
    }
    if (held.length > 0) yield held;
  }
}

/** As it is, and as URLs, JSON and Python's `repr` of text and of bytes spell it. */
export function spellingsOf(value: string): string[] {
  const hex = (char: string, digits: number): string => char.charCodeAt(0).toString(16).padStart(digits, '0');
  const json = JSON.stringify(value).slice(1, -1);
  const repr = json.replaceAll('\\"', '"');
  const bytes = Buffer.from(repr)
    .toString('latin1')
    .replace(/[\x80-\xff]/g, (char) => `\\x${hex(char, 2)}`);
  return [
    value,
    encodeURIComponent(value.toWellFormed()),
    json,
    json.replace(/[\x7f-\uffff]/g, (char) => `\\u${hex(char, 4)}`),
    ...[repr, bytes].flatMap((text) => [text, text.replaceAll("'", "\\'")]),
  ];
}

/** The longest proper beginning of `value` that the bytes end in, unless they end in all of it. */
function overlap(bytes: Buffer, value: Buffer): number {
  if (bytes.subarray(-value.length).equals(value)) return 0;
  let length = Math.min(bytes.length, value.length - 1);
  while (length > 0 && bytes.compare(value, 0, length, bytes.length - length) !== 0) length--;
  return length;
}

function maskBeginnings(text: string, value: string): string {
  if (value.length <= MIN_PART) return text;
  const head = value.slice(0, MIN_PART);
  let [result, done] = ['', 0];
  for (let at = text.indexOf(head), end = 0; at >= 0; at = text.indexOf(head, end)) {
    for (end = at + MIN_PART; end < text.length && text[end] === value[end - at]; ) end++;
    if (AFTER_CUT.test(text.slice(end, end + 4))) [result, done] = [result + text.slice(done, at) + MASK, end];
  }
  return result + text.slice(done);
}

function maskEnds(text: string, value: string): string {
  if (value.length <= MIN_PART) return text;
  const tail = value.slice(-MIN_PART);
  let [result, done] = ['', 0];
  for (let at = text.indexOf(tail), seen = 0; at >= 0; seen = at + MIN_PART, at = text.indexOf(tail, seen)) {
    let start = at;
    while (start > seen && text[start - 1] === value[value.length - MIN_PART - (at - start) - 1]) start--;
    if (BEFORE_CUT.test(text.slice(Math.max(0, start - 3), start)))
      [result, done] = [result + text.slice(done, start) + MASK, at + MIN_PART];
  }
  return result + text.slice(done);
}

/** A copy with each string value changed. Masks work on values: in serialised text, one could reach into its neighbours. */
export function mapStrings<T>(value: T, change: (text: string, key: string) => string, key = ''): T {
  if (typeof value === 'string') return change(value, key) as T;
  if (Array.isArray(value)) return value.map((item: unknown) => mapStrings(item, change, key)) as T;
  if (typeof value !== 'object' || value === null || Buffer.isBuffer(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, mapStrings(item, change, name)])) as T;
}

export function unescapePart(part: string): string {
  return attempt(() => decodeURIComponent(part)) ?? part;
}

export function withoutCredentials(text: string): string {
  if (!text.includes('@')) return text;
  return text.replace(/(\b[a-z][a-z0-9+]{0,20}:\/\/)[^/@\s]{1,2000}@/gi, '$1');
}

/** For code, of which nothing that could run may go: only a password with no quote, bracket, comment sign or separator. */
export function withoutPasswords(code: string): string {
  return code.includes('@') ? code.replace(/(:\/\/[\w.~%+-]{0,100}:)[\w.~%+-]{1,128}@/g, `$1${MASK}@`) : code;
}
