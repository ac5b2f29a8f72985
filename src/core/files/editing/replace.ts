import { setImmediate as nextTurn } from 'node:timers/promises';
import { aboutGuess, type Encoding, isSupported, markLength } from '../../../base/encodings.ts';
import { PymcpError } from '../../../base/errors.ts';
import { encodingToWrite, lacksCharacter, needsName } from '../writing-encoding.ts';
import { nearestText } from './nearest.ts';
import { search } from './search.ts';
import { Alphabet, bytesOf, type Units } from './units.ts';

export interface Edit {
  oldText: string;
  newText: string;
  all: boolean;
  encoding?: string;
}

/** A match in the old text, and its replacement in the new. */
export interface Span {
  from: number;
  to: number;
  newFrom: number;
  newTo: number;
}

export interface Edited {
  content: Buffer;
  encoding: Encoding;
  alphabet: Alphabet;
  before: Units;
  after: Units;
  count: number;
  /** The first of them, and enough to fill any diff that is shown. */
  spans: Span[];
}

const MAX_EDITED_UNITS = 16 << 20;
const SPANS_KEPT = 4000;

/** Replaces text in a file's bytes. Every byte outside the matches stays, and the new text takes the file's encoding and line ends. */
export async function replaceIn(content: Buffer, edit: Edit, name: string): Promise<Edited> {
  const encoding = encodingToWrite(content, edit.encoding, [edit.oldText, edit.newText], name);
  // What is only guessed may not even have ASCII's bytes for ASCII.
  const isUsable = !encoding.guessed || (isSupported(encoding.name) && new Alphabet(encoding.name).lf === 10);
  const alphabet = new Alphabet(isUsable ? encoding.name : 'utf-8');
  const start = markLength(content, alphabet.encoding);
  const before = alphabet.unitsOf(content.subarray(start));
  const needle = await nextTurn().then(() => alphabet.encode(edit.oldText));
  const replacement = await nextTurn().then(() => alphabet.encode(edit.newText));
  const splicer = needle && (await splice(alphabet, before, needle, replacement ?? alphabet.allocate(0)));
  if (splicer?.passedOver && encoding.guessed) throw needsName(name, encoding);
  if (!splicer?.count) {
    const nearest = await nearestText(alphabet.decode(before), edit.oldText);
    throw new PymcpError(
      'no_match',
      `\`old_text\` is not in ${name}.${encoding.guessed ? ` ${aboutGuess('It', encoding)}` : ''}${nearest}`,
    );
  }
  const { count, spans } = splicer;
  if (count > 1 && !edit.all) {
    let line = 1;
    const lines = spans
      .slice(0, 10)
      .map(({ from }, index) => (line += alphabet.countLines(before.subarray(spans[index - 1]?.from ?? 0, from))));
    throw new PymcpError(
      'ambiguous_match',
      `\`old_text\` is in ${name} ${count} times, at lines ${lines.join(', ')}${count > 10 ? ' and on' : ''}.`,
    );
  }
  if (!replacement) throw lacksCharacter('new_text', encoding.name);
  await nextTurn();
  const after = splicer.finish();
  const edited = Buffer.concat([
    content.subarray(0, start),
    bytesOf(after),
    content.subarray(start + before.byteLength),
  ]);
  return { content: edited, encoding, alphabet, before, after, count, spans };
}

/** LF matches CRLF. Text that holds a CR and matches as it stands is taken literally, so that line ends can be edited too. */
async function splice(alphabet: Alphabet, text: Units, needle: Units, replacement: Units): Promise<Splicer> {
  if (needle.includes(alphabet.cr)) {
    const literal = new Splicer(alphabet, text, () => replacement);
    await search(text, needle, undefined, literal.replace);
    if (literal.count > 0) return literal;
  }
  const { cr, lf } = alphabet;
  const lastLineEnd = text.lastIndexOf(lf);
  const forms: { lf?: Units; crlf?: Units } = {};
  let lineEnd = -1;
  const inLineEndsAt = (from: number): Units => {
    if (lastLineEnd < 0) return replacement;
    if (lineEnd < from) lineEnd = from > lastLineEnd ? lastLineEnd : text.indexOf(lf, from);
    if (text[lineEnd - 1] === cr) return (forms.crlf ??= alphabet.withLineEnds(replacement, true));
    return (forms.lf ??= alphabet.withLineEnds(replacement, false));
  };
  const splicer = new Splicer(alphabet, text, inLineEndsAt);
  await search(text, await nextTurn(alphabet.withLineEnds(needle, false)), alphabet, splicer.replace);
  return splicer;
}

/** Builds the new text as the matches come, so that nothing is kept for each. */
class Splicer {
  count = 0;
  /** Whether a match lay inside a character. */
  passedOver = false;
  readonly spans: Span[] = [];
  readonly #beginsAt: (at: number) => boolean;
  readonly #text: Units;
  readonly #replacementAt: (from: number) => Units;
  /** Pages that are never written cost no memory. */
  readonly #result: Units;
  #read = 0;
  #written = 0;

  constructor(alphabet: Alphabet, text: Units, replacementAt: (from: number) => Units) {
    this.#text = text;
    this.#beginsAt = alphabet.beginnings(text);
    this.#replacementAt = replacementAt;
    this.#result = alphabet.allocate(MAX_EDITED_UNITS);
  }

  readonly replace = (from: number, to: number): void => {
    if (!this.#beginsAt(from)) {
      this.passedOver = true;
      return;
    }
    this.#copy(this.#text, this.#read, from);
    const [newFrom, replacement] = [this.#written, this.#replacementAt(from)];
    this.#copy(replacement, 0, replacement.length);
    this.#read = to;
    if (++this.count <= SPANS_KEPT) this.spans.push({ from, to, newFrom, newTo: this.#written });
  };

  finish(): Units {
    this.#copy(this.#text, this.#read, this.#text.length);
    if (this.#written > MAX_EDITED_UNITS) throw new PymcpError('too_large', 'The file would grow past 16 MB.');
    return this.#result.subarray(0, this.#written);
  }

  #copy(source: Units, from: number, to: number): void {
    const at = this.#written;
    this.#written += to - from;
    if (this.#written > MAX_EDITED_UNITS) return;
    if (to - from > 32) return this.#result.set(source.subarray(from, to), at);
    for (let index = from; index < to; index++) this.#result[at + index - from] = source[index] as number;
  }
}
