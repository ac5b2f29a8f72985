import { shorten } from '../base/text.ts';

const COMPARED_CHARACTERS = 200;

/** A sentence that quotes the lines most like the text that was not found, or nothing if none is like it. */
export function nearestText(text: string, wanted: string): string {
  const wantedLines = wanted.split(/\r?\n/);
  const anchor = Math.max(
    0,
    wantedLines.findIndex((line) => line.trim() !== ''),
  );
  const pairs = pairsOf(wantedLines[anchor] ?? '');
  const lines = text.split(/\r?\n/);
  let best = { score: 0, index: -1 };
  for (const [index, line] of lines.entries()) {
    const own = pairsOf(line);
    const shared = [...own].filter((pair) => pairs.has(pair)).length;
    // Mostly how much of the wanted line is there, as it may be only a part of a long one.
    const score = shared / (pairs.size + own.size / 10);
    if (score > best.score) best = { score, index };
  }
  if (best.index < 0) return '';
  const first = Math.max(0, best.index - anchor);
  return ` The nearest text, from line ${first + 1}:\n${shorten(lines.slice(first, first + wantedLines.length).join('\n'), 2000)}`;
}

function pairsOf(line: string): Set<string> {
  const plain = line.trim().slice(0, COMPARED_CHARACTERS).toLowerCase();
  return new Set(Array.from({ length: plain.length - 1 }, (_, index) => plain.slice(index, index + 2)));
}
