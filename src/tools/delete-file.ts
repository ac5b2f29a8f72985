import { PymcpError } from '../base/errors.ts';
import { isWithin, shownPath, WORKSPACE } from '../fs-guard/path.ts';
import { defineTool } from './define.ts';
import { changes, flag, gated, inSession, path } from './fields.ts';
import { describeSurvey, labelOf, tooLargeToKeep } from '../core/previews.ts';

export const deleteFile = defineTool({
  name: 'delete_file',
  title: 'Delete a file or folder',
  description:
    'Deletes a file, a link (not its target) or a folder, also to get back under the disk limit. It needs `confirm`, and undo reverses it. ' +
    'If a folder is not empty, pass `recursive`.',
  effect: 'destroys',
  idempotent: true,
  input: {
    path: path('In the workspace.'),
    recursive: flag('With all that the folder holds.'),
    ...inSession,
    ...gated,
  },
  output: { changes },
  async run({ recursive = false, ...args }, call) {
    const target = call.path(args.path);
    if (target === WORKSPACE)
      throw new PymcpError(
        'permission_denied',
        'The workspace itself cannot be deleted.',
        'Delete what is in it, or call delete_session.',
      );
    if (call.caller.profile.roots.shares.some((share) => isWithin(target, share)))
      throw new PymcpError('read_only', `${target} is in a shared folder.`);
    const sandbox = await call.sandbox();
    const found = await sandbox.call('survey', { path: target, follow: false });
    if (found.count > 1 && !recursive)
      throw new PymcpError('directory_not_empty', `${shownPath(target)} holds ${found.count - 1} entries.`);
    const preview = `Would delete ${describeSurvey(found)}.${tooLargeToKeep(found.unkept)}`;
    if (call.gateDestruction(preview)) return { preview, changes: found.as_deleted };
    const done = await sandbox.call('delete', { path: target, label: labelOf(call, target), recursive });
    call.notices.push(...done.notices);
    return { changes: done.changes };
  },
});
