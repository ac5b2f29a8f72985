import { PymcpError } from '../../base/errors.ts';
import { ignore } from '../../base/waiting.ts';
import { shownPath } from '../../fs-guard/path.ts';
import { takeIn } from '../../sandbox/baseline.ts';
import type { Changes } from '../../sandbox/messages.ts';
import { HostTree } from '../../shares/host-tree.ts';
import { isInside, joined, relativeTo } from '../../shares/paths.ts';
import { isSame } from '../../shares/version.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { describeChanges, destruction, labelOf } from '../previews.ts';
import type { Uses } from '../services.ts';
import { changesOf, conflictIn, fromHost, requireWritable } from './destination.ts';

/** Takes back the last changes that were applied from an import. The session keeps them, and need not exist any more. */
export async function revertChanges(
  call: Call,
  { session, path: asked }: { session: string; path: string },
  services: Uses<'writeBacks'>,
): Promise<Outcome<{ changes: Changes; preview?: string }>> {
  const [path, writeBacks] = [call.path(asked), await services.writeBacks()];
  const top = shownPath(path).replace(/^\.$/, '');
  const applied = writeBacks.of(call.caller.profile.principal, session).find(({ root }) => isInside(top, root));
  if (!applied) throw new PymcpError('nothing_to_undo', `No applied changes of ${session}:${top} are kept.`);
  const { share, source, root, steps } = applied;
  requireWritable(call, share, top);
  using tree = new HostTree(share);
  const last = new Map(steps.map((step) => [step.path, step]));
  const conflicts: string[] = [];
  for (const [each, { before, after }] of last)
    if ((after ?? before)?.kind !== 'd' && !isSame(await tree.versionOf(each), after))
      conflicts.push(relativeTo(source, each) || each);
  if (conflicts.length > 0)
    throw conflictIn(
      conflicts,
      'These have changed on the host since',
      `Their earlier versions are in the state folder, in applied/${applied.id}.`,
    );
  const changes = changesOf(
    steps.map((step) => ({ path: step.path, before: step.after, after: step.before })),
    source,
  );
  const preview = `Would, in the host's ${joined(share, source)}, ${describeChanges(changes).join('; ')}.`;
  await call.gate.pass(() => ({ act: destruction(call), preview }));
  if (call.dryRun) return ok({ changes, preview });
  await writeBacks.revert(applied);
  tree.forget();
  const arrivals = [...last.keys()].map((each) => fromHost(tree, each, joined(root, relativeTo(source, each))));
  const sandbox = await call.session({ mustExist: true }).then((opened) => opened.sandbox(), ignore);
  if (sandbox) await takeIn(sandbox, { top: root, dry: false, label: labelOf(call, path) }, arrivals);
  return ok({ changes });
}
