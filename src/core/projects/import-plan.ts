import type { Arrival, Row } from '../../sandbox/baseline.ts';
import type { HostTree } from '../../shares/host-tree.ts';
import { chainOf, inWalkOrder, isInside, joined, parentOf, relativeTo } from '../../shares/paths.ts';
import type { HostEntry } from '../../shares/host-entry.ts';
import type { Selection } from '../../shares/selection.ts';
import { digestsOf, isSame, type Version } from '../../shares/version.ts';
import { arrivalOf } from './arrivals.ts';

export interface ImportPlan {
  arrivals: Arrival[];
  /** Changed on both sides. The session's version stays. */
  conflicts: string[];
}

export interface Sides {
  tree: HostTree;
  selection: Selection;
  /** In the share, and in the workspace. */
  source: string;
  top: string;
  rows: Map<string, Row>;
  /** Whether the baseline there is that of this source. */
  isAgain: boolean;
}

/** Brings what the host has changed since the baseline, wherever the session has not. */
export async function planImport({ tree, selection, source, top, rows, isAgain }: Sides): Promise<ImportPlan> {
  const inWorkspace = (path: string): string => joined(top, relativeTo(source, path));
  const onHost = new Map(selection.entries.map((entry) => [inWorkspace(entry.path), entry]));
  const skipped = new Set(selection.skipped.map(({ path }) => inWorkspace(path.replace(/\/$/, ''))));
  const plan: ImportPlan = { arrivals: [], conflicts: [] };
  const blocked = new Set<string>();
  const committing = withOwnCommits(rows);
  const keepsObjects = (path: string): boolean => committing.some((git) => isInside(path, `${git}/objects`));
  const isStaleIndex = (path: string): boolean =>
    /(^|\/)\.git\/index$/.test(path) && !committing.includes(parentOf(path));
  const gone = [...rows].filter(([path, { base }]) => base && isInside(path, top) && !onHost.has(path));
  for (const [path, { base, now }] of gone.sort(([a], [b]) => inWalkOrder(b, a))) {
    if (isAgain && chainOf(path).some((each) => skipped.has(each))) continue;
    // The session's commits may build on objects that the host has dropped.
    if (isAgain && keepsObjects(path)) continue;
    if (!isAgain || !now) plan.arrivals.push(arrivalOf(tree, path, undefined));
    else if (isSame(base, now)) plan.arrivals.push(arrivalOf(tree, path, undefined, { now }));
    else if (!inGit(path)) plan.conflicts.push(path);
  }
  for (const [path, entry] of onHost) {
    if (path === '') continue;
    const { now, base: known } = rows.get(path) ?? {};
    const base = isAgain ? known : undefined;
    const host = base || now ? await versionOf(tree, entry) : undefined;
    if (blocked.has(parentOf(path))) blocked.add(path);
    else if (host && isSame(host, base)) continue;
    else if (host && isSame(host, now)) plan.arrivals.push(arrivalOf(tree, path, entry));
    else if (!now) plan.arrivals.push(arrivalOf(tree, path, entry, {}));
    else if (now.kind !== 'd' && (isSame(now, base) || (isAgain && isStaleIndex(path)))) {
      if (entry.kind === 'd') plan.arrivals.push(arrivalOf(tree, path, undefined, { now }));
      plan.arrivals.push(arrivalOf(tree, path, entry, { now }));
    } else {
      blocked.add(path);
      if (!inGit(path) || /\.git\/refs\//.test(path)) plan.conflicts.push(path);
    }
  }
  return plan;
}

async function versionOf(tree: HostTree, entry: HostEntry): Promise<Version | undefined> {
  const { path, kind, mode, size, bytes, from = [tree, path] } = entry;
  if (kind === 'd' || bytes) return { kind, mode, size, content: bytes ? digestsOf(bytes) : '' };
  return from[0].versionOf(from[1]);
}

function inGit(path: string): boolean {
  return /(^|\/)\.git\//.test(path);
}

/** The `.git` folders in which the session has made a commit or a branch. Even `git status` writes the index. */
function withOwnCommits(rows: Map<string, Row>): string[] {
  const changed = [...rows].filter(([, { base, now }]) => (now ?? base)?.kind !== 'd' && !isSame(base, now));
  return [
    ...new Set(changed.flatMap(([path]) => /^(.*\/)?\.git(?=\/(HEAD$|refs\/|reftable\/))/.exec(path)?.[0] ?? [])),
  ];
}
