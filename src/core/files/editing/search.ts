import { timeSlices } from '../../../base/time-slices.ts';
import type { Alphabet, Units } from './units.ts';

const STEP = 32_768;

/**
 * Finds the matches that do not overlap, by Knuth, Morris and Pratt: `indexOf` is quadratic on some long needles. With
 * `lineEnds`, the text's CRLF counts as LF.
 */
export async function search(
  text: Units,
  needle: Units,
  lineEnds: Pick<Alphabet, 'cr' | 'lf'> | undefined,
  onMatch: (from: number, to: number) => void,
): Promise<void> {
  if (needle.length > text.length) return;
  const pause = timeSlices();
  const { cr = -1, lf = -1 } = lineEnds ?? {};
  const isSkipped = (at: number): boolean => text[at] === cr && text[at + 1] === lf;
  const fallback = new Int32Array(needle.length + 1);
  const advance = (before: number, unit: number | undefined): number => {
    let matched = before;
    while (matched > 0 && needle[matched] !== unit) matched = fallback[matched] as number;
    return needle[matched] === unit ? matched + 1 : 0;
  };
  const prepare = (from: number, to: number): void => {
    for (let at = from; at < to; at++) fallback[at + 1] = advance(fallback[at] as number, needle[at]);
  };
  const startOf = (end: number): number => {
    let at = end;
    for (let left = needle.length; left > 0; left--) at -= isSkipped(at - 2) ? 2 : 1;
    return at;
  };
  let matched = 0;
  const scan = (from: number, to: number): void => {
    for (let at = from; at < to; at++) {
      if (!isSkipped(at)) matched = advance(matched, text[at]);
      if (matched < needle.length) continue;
      onMatch(startOf(at + 1), at + 1);
      matched = 0;
    }
  };
  for (let at = 1; at < needle.length; at += STEP, await pause()) prepare(at, Math.min(needle.length, at + STEP));
  for (let at = 0; at < text.length; at += STEP, await pause()) scan(at, Math.min(text.length, at + STEP));
}
