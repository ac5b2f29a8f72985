import { shorten } from '../../../base/text.ts';
import { timeSlices } from '../../../base/time-slices.ts';

const COMPARED_CHARACTERS = 200;
const QUOTED_CHARACTERS = 2000;

/** A sentence that quotes the lines most like the text that was not found, or nothing if none is like it. */
export async function nearestText(text: string, wanted: string): Promise<string> {
  const wantedLines = wanted.slice(0, 10 * QUOTED_CHARACTERS).split(/\r?\n/);
  const anchor = Math.max(
    0,
    wantedLines.findIndex((line) => line.trim() !== ''),
  );
  const likeness = likenessTo(wantedLines[anchor] ?? '');
  const pause = timeSlices();
  let best = { score: 0, start: -1, number: 0 };
  for (let start = 0, number = 1; start < text.length; number++) {
    const end = text.indexOf('\n', start) + 1 || text.length;
    const score = likeness(text.slice(start, end));
    if (score > best.score) best = { score, start, number };
    start = end;
    if (number % 256 === 0) await pause();
  }
  if (best.start < 0) return '';
  let { start, number } = best;
  for (const first = Math.max(1, number - anchor); number > first; number--)
    start = start < 2 ? 0 : text.lastIndexOf('\n', start - 2) + 1;
  const lines = text.slice(start, start + 2 * QUOTED_CHARACTERS).split(/\r?\n/, wantedLines.length);
  return ` The nearest text, from line ${number}:\n${shorten(lines.join('\n'), QUOTED_CHARACTERS)}`;
}

/** Compares the pairs of letters that two lines have. They are hashed into tables, so that a line allocates nothing. */
function likenessTo(wanted: string): (line: string) => number {
  const [lastSeenIn, isWanted] = [new Int32Array(1 << 16), new Uint8Array(1 << 16)];
  let lines = 0;
  const count = (line: string, learn: boolean): { own: number; shared: number } => {
    const plain = line.trim().slice(0, COMPARED_CHARACTERS).toLowerCase();
    let [own, shared] = [0, 0];
    lines++;
    for (let at = 1; at < plain.length; at++) {
      const pair = (plain.charCodeAt(at - 1) * 257 + plain.charCodeAt(at)) & 0xffff;
      if (lastSeenIn[pair] === lines) continue;
      lastSeenIn[pair] = lines;
      if (learn) isWanted[pair] = 1;
      own++;
      shared += isWanted[pair] as number;
    }
    return { own, shared };
  };
  const pairs = count(wanted, true).own;
  return (line) => {
    const { own, shared } = count(line, false);
    // Mostly how much of the wanted line is there, as it may be only a part of a long one.
    return shared / (pairs + own / 10);
  };
}
