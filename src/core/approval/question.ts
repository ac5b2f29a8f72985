import { createHash } from 'node:crypto';

/** Something that decides what a call does. The title is ours; the text is the caller's, and may try to deceive. */
export interface Part {
  title: string;
  text: string;
  /** What an approval of it allows, item by item. Without them, that is exactly its text. */
  claims?: string[];
}

/** All that a person is asked to approve. */
export interface Question {
  heading: string;
  parts: Part[];
}

const SLICE = 16_384;
// In Markdown too, which some dialogs render, this sets the text off and keeps it literal.
const INDENT = '    ';
/** What draws as nothing, passes for a space, moves the cursor or turns the direction; and what pushes text out of sight or piles up over it. */
const DECEPTIVE =
  /[ \t]{65,}|\t{17,}|(?<=\p{M}{4})\p{M}|(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

export function digestOf({ heading, parts }: Question): string {
  const hash = createHash('sha256');
  for (const text of [heading, ...parts.flatMap(({ title, text }) => [title, text])])
    hash.update(`${text.length}:`).update(text, text.isWellFormed() ? 'utf8' : 'utf16le');
  return hash.digest('hex');
}

/** The whole question, in pieces of bounded size. Only our own lines begin at the margin. */
export function* render({ heading, parts }: Question): Generator<string> {
  yield heading;
  for (const { title, text } of parts) {
    yield `\n\n${title}:\n\n${INDENT}`;
    for (const piece of visiblePieces(text)) yield piece.replaceAll('\n', `\n${INDENT}`);
  }
}

export function* visiblePieces(text: string): Generator<string> {
  for (let start = 0, end = 0; start < text.length; start = end) {
    end = Math.min(text.length, start + SLICE);
    if ((text.codePointAt(end - 1) ?? 0) > 0xffff) end++;
    yield visible(text.slice(start, end));
  }
}

export function visible(text: string): string {
  return text.replace(DECEPTIVE, (found) => {
    if (found.length > 2) return `⟨${found.length} blanks⟩`;
    return `⟨U+${found.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}⟩`;
  });
}
