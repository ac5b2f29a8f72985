import { formatHunks, type Hunk, hunksOf } from '../../../base/diff.ts';
import { timeSlices } from '../../../base/time-slices.ts';
import type { Edited, Span } from './replace.ts';
import type { Units } from './units.ts';

const MAX_DIFF = 8000;
const CONTEXT = 2;
/** In units: how much of a long line goes with a match, and how much is compared at once. */
const [REACH, WINDOW] = [2000, 16_384];

/** The start of an edit's diff. Only the lines around the matches are compared, so the file's size does not count. */
export async function diffOf(
  edited: Edited,
  name: string,
  mask: (text: string) => string,
): Promise<{ diff: string; whole: boolean }> {
  const { alphabet, before, after } = edited;
  const hunks: Hunk[] = [];
  const pause = timeSlices();
  const textOf = (units: Units): string => mask(alphabet.decode(units.subarray(0, WINDOW))).replaceAll('\r\n', '\n');
  let [oldLine, newLine, size, done] = [0, 0, 0, { from: 0, newFrom: 0 }];
  let whole = edited.spans.length === edited.count;
  for (const region of regionsOf(edited)) {
    if (size > MAX_DIFF) break;
    oldLine += alphabet.countLines(before.subarray(done.from, region.from));
    await pause();
    newLine += alphabet.countLines(after.subarray(done.newFrom, region.newFrom));
    await pause();
    done = region;
    const [old, fresh] = [before.subarray(region.from, region.to), after.subarray(region.newFrom, region.newTo)];
    whole &&= Math.max(old.length, fresh.length) <= WINDOW;
    for (const hunk of await hunksOf(textOf(old), textOf(fresh), CONTEXT)) {
      hunks.push({ ...hunk, oldStart: hunk.oldStart + oldLine, newStart: hunk.newStart + newLine });
      size += hunk.lines.join('\n').length;
    }
  }
  const diff = formatHunks(hunks, name);
  return { diff: diff.slice(0, MAX_DIFF), whole: whole && diff.length <= MAX_DIFF };
}

/** The spans, widened to their lines and some more, and joined where they then meet. */
function* regionsOf({ alphabet: { lf }, before, spans, count }: Edited): Generator<Span> {
  const back = (at: number): number => {
    const near = before.subarray(Math.max(0, at - REACH), at);
    let start = near.length;
    for (let line = 0; line <= CONTEXT && start >= 0; line++) start = start > 0 ? near.lastIndexOf(lf, start - 1) : -1;
    return near.length - start - 1;
  };
  const ahead = (at: number): number => {
    const near = before.subarray(at, at + REACH);
    let end = 0;
    for (let line = 0; line <= CONTEXT; line++) end = near.indexOf(lf, end) + 1 || near.length;
    return end;
  };
  let first: Span | undefined;
  for (const [index, last] of spans.entries()) {
    first ??= last;
    const next = spans[index + 1];
    const trail = next || count === spans.length ? ahead(last.to) : 0;
    if (next && next.from - back(next.from) <= last.to + trail) continue;
    const lead = back(first.from);
    yield { from: first.from - lead, to: last.to + trail, newFrom: first.newFrom - lead, newTo: last.newTo + trail };
    first = undefined;
  }
}
