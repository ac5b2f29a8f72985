import { MB } from '../../base/text.ts';
import { timeSlices } from '../../base/time-slices.ts';
import { likeness, linesOf } from '../../base/likeness.ts';
import type { SessionChange, SessionChanges } from './session-changes.ts';

/** A change as a reader would put it: a file that was deleted and one that was made may be one rename. */
export type Edit = SessionChange & { from?: string };

/** Past these, only files that are exactly the same are paired. */
const [MOST_COMPARED, COMPARED_BYTES] = [100, MB];

/** The changes to files and links among these, with the renames that git would see. */
export async function withRenames(all: SessionChanges, changes: SessionChange[]): Promise<Edit[]> {
  const files = changes.filter(({ base, now }) => [base, now].some((side) => side && side.kind !== 'd'));
  const plain = files.filter(({ base, now }) => (base ?? now)?.kind === 'f' && (base ?? now)?.size);
  const [gone, made] = [new Set(plain.filter(({ now }) => !now)), new Set(plain.filter(({ base }) => !base))];
  const sources = new Map<SessionChange, SessionChange>();
  const pair = (from: SessionChange | undefined, to: SessionChange): void => {
    if (!from || !made.has(to) || !gone.delete(from)) return;
    made.delete(to);
    sources.set(to, from);
  };

  const byContent = new Map<string | undefined, SessionChange[]>();
  for (const each of [...gone].reverse())
    byContent
      .set(each.base?.content, byContent.get(each.base?.content) ?? [])
      .get(each.base?.content)
      ?.push(each);
  for (const each of made) pair(byContent.get(each.now?.content)?.pop(), each);
  if (gone.size > 0 && made.size > 0 && Math.max(gone.size, made.size) <= MOST_COMPARED)
    for (const { from, to } of await similar(all, [...gone], [...made])) pair(from, to);

  const renamed = new Set(sources.values());
  return files
    .filter((change) => !renamed.has(change))
    .map((change) => {
      const source = sources.get(change);
      return source ? { ...change, base: source.base, from: source.name } : change;
    });
}

/** The pairs that have at least half in common, the closest first. */
async function similar(
  all: SessionChanges,
  gone: SessionChange[],
  made: SessionChange[],
): Promise<{ from: SessionChange; to: SessionChange }[]> {
  const [lines, pause] = [new Map<SessionChange, Map<string, number>>(), timeSlices()];
  for (const change of [...gone, ...made]) {
    const [old, now] = (await all.sides(change, COMPARED_BYTES)) ?? [];
    lines.set(change, linesOf((old ?? now)?.bytes.toString('latin1').replaceAll('\r\n', '\n') ?? ''));
  }
  const scored: { from: SessionChange; to: SessionChange; score: number }[] = [];
  for (const from of gone)
    for (const to of made) {
      scored.push({ from, to, score: likeness(lines.get(from) ?? new Map(), lines.get(to) ?? new Map()) });
      await pause();
    }
  return scored.filter(({ score }) => score >= 0.5).sort((one, other) => other.score - one.score);
}
