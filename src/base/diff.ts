import { FILE_HEADERS_ONLY, formatPatch, type StructuredPatchHunk as Hunk, structuredPatch } from 'diff';
import { likeness, linesOf } from './likeness.ts';

export type { Hunk };

/** The shortest diff takes quadratic time. Past the first number of edits it is found in time slices, and past the second not at all. */
const [QUICK_EDITS, MAX_EDITS] = [600, 6000];

/** A line diff. Texts that are too different to compare in good time give one hunk that replaces every line. */
export async function hunksOf(before: string, after: string, context: number): Promise<Hunk[]> {
  let patch = structuredPatch('', '', before, after, '', '', { context, maxEditLength: QUICK_EDITS });
  if (!patch && likeness(linesOf(before), linesOf(after)) >= 0.5)
    patch = await new Promise((callback) =>
      structuredPatch('', '', before, after, '', '', { context, maxEditLength: MAX_EDITS, callback }),
    );
  if (patch) return patch.hunks;
  const [[oldLines, removed], [newLines, added]] = [everyLine(before, '-'), everyLine(after, '+')];
  return [{ oldStart: 1, oldLines, newStart: 1, newLines, lines: removed.concat(added) }];
}

/** In the unified format, with file headers if it has a name. */
export function formatHunks(hunks: Hunk[], name?: string): string {
  const patch = { oldFileName: name, newFileName: name, oldHeader: undefined, newHeader: undefined, hunks };
  return formatPatch(patch, FILE_HEADERS_ONLY);
}

function everyLine(text: string, sign: string): [count: number, lines: string[]] {
  const lines = text.split('\n').map((line) => sign + line);
  if (lines.at(-1) === sign) return [lines.length - 1, lines.slice(0, -1)];
  return [lines.length, [...lines, '\\ No newline at end of file']];
}
