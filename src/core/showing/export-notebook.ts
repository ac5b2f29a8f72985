import { PymcpError } from '../../base/errors.ts';
import { isWithin, shownPath, WORKSPACE } from '../../fs-guard/path.ts';
import type { Call } from '../call.ts';
import { refuseUnseenWrites } from '../files/unseen-writes.ts';
import { ok, type Outcome } from '../outcome.ts';
import { labelOf } from '../previews.ts';
import { storiesOf } from '../timeline/stories.ts';

/** The guest writes it from its record: src/guest/supervisor/notebook. */
export async function exportNotebook(call: Call, { path }: { path?: string }): Promise<Outcome<{ path: string }>> {
  if (path !== undefined && !/[^/]\.(ipynb|py)$/.test(path))
    throw new PymcpError('invalid_argument', '`path` has to end in `.ipynb` or `.py`.');
  const session = await call.session();
  const { name = '', profile } = session;
  const target = call.path(path ?? `${name}.ipynb`);
  if (!isWithin(target, WORKSPACE)) throw new PymcpError('read_only', `${target} is not in the workspace.`);
  await call.gate.passInTurn(`Would write the session's calls to ${shownPath(target)}.`);
  const sandbox = await call.sandbox();
  if (target.endsWith('.py')) refuseUnseenWrites(call, call.job);
  storiesOf(session).send();
  const written = await sandbox.request('export_notebook', {
    path: target,
    renames: path === undefined,
    session: name,
    secrets: [...profile.secrets.map(({ variable }) => variable), ...Object.keys(profile.passedEnv)],
    label: labelOf(call, target),
  });
  call.details.path = written.path;
  call.notices.push(...written.notices);
  return ok({ path: written.path });
}
