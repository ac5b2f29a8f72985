import type { HostTree } from '../../shares/host-tree.ts';
import { folded, joined, nameOf, parentOf, relativeTo } from '../../shares/paths.ts';
import { isExecutable, isSame, type Entry } from '../../shares/entry.ts';
import type { Step } from '../../shares/write-back.ts';
import type { SessionChange, SessionChanges } from './session-changes.ts';

export interface ApplyPlan {
  steps: Step[];
  /** By path in the share: those that the steps make, and those that the host has already. */
  changes: Map<string, SessionChange>;
  conflicts: string[];
}

/** Only what the import brought, and the host has not changed, is replaced or passed through. */
export async function planApply(tree: HostTree, source: string, all: SessionChanges): Promise<ApplyPlan> {
  const onHost = (path: string): string => joined(source, relativeTo(all.root, path));
  const going = new Set(all.changes.filter(({ now }) => !now).map(({ path }) => onHost(path)));
  const plan: ApplyPlan = { steps: [], changes: new Map(), conflicts: [] };
  const [removals, made, namesakes] = [[] as Step[], new Set<string>(), new Namesakes(tree, going)];
  for (const change of all.changes) {
    const { base, now, name } = change;
    const path = onHost(change.path);
    const isNew = made.has(parentOf(path));
    const before = isNew ? undefined : await tree.versionOf(path);
    // A folder that the import did not bring may be one that it skipped.
    const isDone = isSame(before, now) && (now?.kind !== 'd' || base !== undefined);
    const isClear =
      isSame(before, base) &&
      (isNew || base || (tree.stat(parentOf(path))?.isDirectory() && !namesakes.has(path))) &&
      !(now && base?.kind === 'd' && tree.list(path).some((each) => !going.has(joined(path, each.toString()))));
    if (!isDone && !isClear) plan.conflicts.push(name);
    else plan.changes.set(path, change);
    if (isDone || !isClear) continue;
    const inTwo = !now || !before || now.kind === 'd' || before.kind === 'd';
    if (before && inTwo) removals.unshift({ path, before });
    if (now) plan.steps.push({ path, before: inTwo ? undefined : before, after: withMode(now, before) });
    if (now?.kind === 'd') made.add(path);
  }
  return { ...plan, steps: removals.concat(plan.steps) };
}

/** The host's mode stays, except for whether the file can be run. */
function withMode(now: Entry, before: Entry | undefined): Entry {
  if (now.kind !== 'f' || before?.kind !== 'f')
    return { ...now, mode: (now.mode & 0o755) | (now.kind === 'd' ? 0o700 : 0o600) };
  if (isExecutable(now) === isExecutable(before)) return { ...now, mode: before.mode };
  return { ...now, mode: isExecutable(now) ? before.mode | 0o100 | ((before.mode & 0o044) >> 2) : before.mode & 0o666 };
}

/** Finds what the host has under another spelling of a new name. */
class Namesakes {
  readonly #byFolder = new Map<string, Set<string>>();
  readonly #tree: HostTree;
  readonly #going: Set<string>;

  constructor(tree: HostTree, going: Set<string>) {
    [this.#tree, this.#going] = [tree, going];
  }

  has(path: string): boolean {
    const folder = parentOf(path);
    const staying = (): string[] =>
      this.#tree
        .list(folder)
        .map(String)
        .filter((name) => !this.#going.has(joined(folder, name)));
    const names = this.#byFolder.get(folder) ?? new Set(staying().map(folded));
    this.#byFolder.set(folder, names);
    return names.has(folded(nameOf(path)));
  }
}
