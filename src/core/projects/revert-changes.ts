import { PymcpError } from '../../base/errors.ts';
import { listed } from '../../base/text.ts';
import { ignore } from '../../base/waiting.ts';
import { shownPath } from '../../fs-guard/path.ts';
import { takeIn } from '../../sandbox/baseline.ts';
import type { Changes } from '../../sandbox/messages.ts';
import { HostTree } from '../../shares/host-tree.ts';
import { isInside, joined, parentOf, relativeTo } from '../../shares/paths.ts';
import { isSame } from '../../shares/entry.ts';
import type { Step } from '../../shares/write-back.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { describeChanges, destruction, labelOf } from '../previews.ts';
import type { Uses } from '../services.ts';
import { changesOf, conflictIn, fromHost, notTakenIn, requireWritable } from './destination.ts';

/** Takes back the last changes that were applied from an import. The session keeps them, and need not exist any more. */
export async function revertChanges(
  call: Call,
  { session, path: asked }: { session: string; path: string },
  services: Uses<'writeBacks'>,
): Promise<Outcome<{ changes: Changes; preview?: string }>> {
  const [path, writeBacks] = [call.path(asked), await services.writeBacks()];
  const top = shownPath(path).replace(/^\.$/, '');
  const applied = writeBacks.of(call.caller.profile.principal, session).find(({ root }) => isInside(top, root));
  const damaged = writeBacks.damaged().filter((id) => id > (applied?.id ?? ''));
  const caveat =
    damaged.length > 0
      ? ` A later record cannot be read, and may be this session's: applied/${listed(damaged)} in the state folder.`
      : '';
  if (!applied) throw new PymcpError('nothing_to_undo', `No applied changes of ${session}:${top} are kept.${caveat}`);
  if (caveat) call.notices.push(`These are the last changes that have a whole record.${caveat}`);
  const { share, source, root, steps } = applied;
  requireWritable(call, share, top);
  using tree = new HostTree(share);
  const kept = `Their earlier versions are in the state folder, in applied/${applied.id}.`;
  const conflicts = (await conflictsOf(tree, steps)).map((each) => relativeTo(source, each) || each);
  if (conflicts.length > 0) throw conflictIn(conflicts, 'These have changed on the host since', kept);
  const changes = changesOf(
    steps.map((step) => ({ path: step.path, before: step.after, after: step.before })),
    source,
  );
  const preview = `Would, in the host's ${joined(share, source)}, ${describeChanges(changes).join('; ')}.`;
  await call.gate.pass(() => ({
    act: destruction(call),
    preview,
    shown: { subjects: [`${session}:${root}`], digest: applied.id },
  }));
  if (call.dryRun) return ok({ changes, preview });
  const left = await writeBacks.revert(applied);
  tree.forget();
  try {
    const updates = [...new Set(steps.map((step) => step.path))].map((each) =>
      fromHost(tree, each, joined(root, relativeTo(source, each))),
    );
    const sandbox = await call.session({ mustExist: true }).then((opened) => opened.sandbox(), ignore);
    if (sandbox) await takeIn(sandbox, { top: root, dry: false, label: labelOf(call, path) }, updates);
  } catch (error) {
    call.notices.push(
      notTakenIn(error, 'It still counts them as applied, and its next import will revert them there too.'),
    );
  }
  if (left.length > 0)
    throw new PymcpError('conflict', `These changed on the host meanwhile, and stay: ${listed(left)}.`, kept);
  return ok({ changes });
}

/** What is not as the steps left it, and so would be lost, or be in the way. */
async function conflictsOf(tree: HostTree, steps: Step[]): Promise<string[]> {
  const last = new Map(steps.map((step) => [step.path, step]));
  const comesBack = new Map(steps.flatMap(({ path, before }) => (before ? [[path, before.kind] as const] : [])));
  const replaced = [...comesBack].flatMap(([path, kind]) =>
    kind !== 'd' && last.get(path)?.after?.kind === 'd' ? path : [],
  );
  const found = new Set<string>();
  for (const [path, { before, after }] of last) {
    const [now, parent] = [await tree.versionOf(path), parentOf(path)];
    const isFine = (after ?? before)?.kind === 'd' ? (now?.kind ?? 'd') === 'd' : isSame(now, after);
    if (!isFine) found.add(path);
    if (comesBack.has(path) && comesBack.get(parent) !== 'd' && !tree.stat(parent)?.isDirectory()) found.add(parent);
    if (now?.kind === 'd' && replaced.some((each) => isInside(path, each)))
      for (const name of tree.list(path))
        if (!last.has(`${path}/${name.toString()}`)) found.add(`${path}/${name.toString()}`);
  }
  return [...found];
}
