import { shownPath } from '../../fs-guard/path.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { labelOf } from '../previews.ts';
import { announceWrite } from './unseen-writes.ts';

export async function createDirectory(call: Call, args: { path: string }): Promise<Outcome<{ path: string }>> {
  const folder = call.path(args.path);
  announceWrite(call, folder, 'makes a folder');
  await call.gate.passInTurn(`Would make the folder ${shownPath(folder)}.`);
  const { notices } = await (await call.sandbox()).request('make_folder', {
    path: folder,
    label: labelOf(call, folder),
  });
  call.notices.push(...notices);
  return ok({ path: shownPath(folder) });
}
