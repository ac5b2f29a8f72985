import { PymcpError } from '../../base/errors.ts';
import { isWithin, shownPath, WORKSPACE } from '../../fs-guard/path.ts';
import type { Changes } from '../../sandbox/messages.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { describeFiles, destruction, labelOf, tooLargeToKeep } from '../previews.ts';
import { announceWrite } from './unseen-writes.ts';

export async function deleteFile(
  call: Call,
  { path, recursive = false }: { path: string; recursive?: boolean },
): Promise<Outcome<{ changes: Changes; preview?: string }>> {
  const target = call.path(path);
  if (target === WORKSPACE)
    throw new PymcpError(
      'permission_denied',
      'The workspace itself cannot be deleted.',
      'Delete what is in it, or call delete_session.',
    );
  if (call.caller.profile.roots.shares.some((share) => isWithin(target, share)))
    throw new PymcpError('read_only', `${target} is in a shared folder.`);
  announceWrite(call, target, 'deletes');
  const { sandbox, found, preview } = await call.gate.pass(async () => {
    const sandbox = await call.sandbox();
    const found = await sandbox.request('scan', {
      path: target,
      follow: false,
      whole: call.caller.triedBy !== undefined,
    });
    if (found.count > 1 && !recursive)
      throw new PymcpError('directory_not_empty', `${shownPath(target)} holds ${found.count - 1} entries.`);
    const preview = `Would delete ${describeFiles(found)}.${tooLargeToKeep(found.unkept)}`;
    return { act: destruction(call), preview, shown: { subjects: [target], digest: found.digest }, sandbox, found };
  });
  if (call.dryRun) return ok({ preview, changes: found.as_deleted });
  const done = await sandbox.request('delete', { path: target, label: labelOf(call, target), recursive });
  call.notices.push(...done.notices);
  return ok({ changes: done.changes });
}
