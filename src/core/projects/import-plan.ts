import type { BaselineUpdate, Row } from '../../sandbox/baseline.ts';
import type { HostTree } from '../../shares/host-tree.ts';
import { chainOf, inWalkOrder, isInside, joined, parentOf, relativeTo } from '../../shares/paths.ts';
import type { HostEntry } from '../../shares/host-entry.ts';
import type { Selection } from '../../shares/selection.ts';
import { digestsOf, isSame, type Entry } from '../../shares/entry.ts';
import { updateOf } from './baseline-updates.ts';
import type { GitStates } from './git-state.ts';

export interface ImportPlan {
  updates: BaselineUpdate[];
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
  states: GitStates;
}

/** Brings what the host has changed since the baseline, wherever the session has not. */
export async function planImport({
  tree,
  selection,
  source,
  top,
  rows: stored,
  isAgain,
  states,
}: Sides): Promise<ImportPlan> {
  const rows = new Map(stored);
  for (const path of states.yielding)
    rows.set(path, { now: stored.get(path)?.now, base: stored.get(path)?.now ?? stored.get(path)?.base });
  const inWorkspace = (path: string): string => joined(top, relativeTo(source, path));
  const onHost = new Map(selection.entries.map((entry) => [inWorkspace(entry.path), entry]));
  const skipped = new Set(selection.skipped.map(({ path }) => inWorkspace(path.replace(/\/$/, ''))));
  const plan: ImportPlan = { updates: [], conflicts: [] };
  const blocked = new Set<string>();
  const gone = [...rows].filter(([path, { base }]) => base && isInside(path, top) && !onHost.has(path));
  for (const [path, { base, now }] of gone.sort(([a], [b]) => inWalkOrder(b, a))) {
    if (isAgain && chainOf(path).some((each) => skipped.has(each))) continue;
    if (states.leaves(path, true)) continue;
    if (!isAgain || !now) plan.updates.push(updateOf(tree, path, undefined));
    else if (isSame(base, now)) plan.updates.push(updateOf(tree, path, undefined, { now }));
    else if (!inGit(path)) plan.conflicts.push(path);
  }
  for (const [path, entry] of onHost) {
    if (path === '' || states.leaves(path, false)) continue;
    const { now, base: known } = rows.get(path) ?? {};
    const base = isAgain ? known : undefined;
    const host = base || now ? await versionOf(tree, entry) : undefined;
    if (blocked.has(parentOf(path))) blocked.add(path);
    else if (host && isSame(host, base) && !states.yielding.has(path)) continue;
    else if (host && (isSame(host, now) || states.caughtUp.has(path))) plan.updates.push(updateOf(tree, path, entry));
    else if (!now) plan.updates.push(updateOf(tree, path, entry, {}));
    else if (now.kind !== 'd' && isSame(now, base)) {
      if (entry.kind === 'd') plan.updates.push(updateOf(tree, path, undefined, { now }));
      plan.updates.push(updateOf(tree, path, entry, { now }));
    } else {
      blocked.add(path);
      if (!inGit(path) || /\.git\/refs\//.test(path)) plan.conflicts.push(path);
    }
  }
  return plan;
}

async function versionOf(tree: HostTree, entry: HostEntry): Promise<Entry | undefined> {
  const { path, kind, mode, size, bytes, from = [tree, path] } = entry;
  if (kind === 'd' || bytes) return { kind, mode, size, content: bytes ? digestsOf(bytes) : '' };
  return from[0].versionOf(from[1]);
}

function inGit(path: string): boolean {
  return /(^|\/)\.git\//.test(path);
}
