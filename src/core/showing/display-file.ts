import { PymcpError } from '../../base/errors.ts';
import { shownPath } from '../../fs-guard/path.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';

/** Only checks that the file is there. Open WebUI then fetches it from the chat's session. */
export async function displayFile(
  call: Call,
  args: { path: string },
): Promise<Outcome<{ path: string; exists: boolean }>> {
  const path = call.path(args.path);
  const sandbox = await (await call.session({ mustExist: true })).sandbox();
  if ((await sandbox.request('scan', { path, follow: true })).type !== 'file')
    throw new PymcpError('not_a_file', `${shownPath(path)} is not a file.`, 'Pack a folder into a zip file first.');
  return ok({ path, exists: true });
}
