import { randomName } from '../../base/files.ts';
import { hasCode, PymcpError } from '../../base/errors.ts';
import { isWithin, shownPath, WORKSPACE } from '../../fs-guard/path.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';

export async function requestUpload(
  call: Call,
  { path = '.' }: { path?: string },
  { settings, links, loopbackOrigin }: Uses<'settings' | 'links' | 'loopbackOrigin'>,
): Promise<Outcome<{ url: string; expires: string }>> {
  const folder = call.path(path);
  if (!isWithin(folder, WORKSPACE) || isWithin(folder, `${WORKSPACE}/.pymcp`))
    throw new PymcpError('invalid_path', `${folder} is not a place for the user's files in the workspace.`);
  const sandbox = await call.sandbox();
  await sandbox
    .request('list_folder', { path: folder, recursive: false, limit: 1, after: '' })
    .catch((error: unknown) => {
      if (!hasCode(error, 'not_found')) throw error;
    });
  const origin = call.caller.origin ?? (await loopbackOrigin());
  const expires = Date.now() + settings.http.link_secs * 1000;
  const label = `upload by link ${randomName(3)}: ${shownPath(folder).slice(0, 200)}`;
  const secret = links.add({
    principal: call.caller.profile.principal,
    session: call.opened?.name ?? '',
    folder,
    label,
    expires,
  });
  call.notices.push(
    'Give the user this link, and wait for them to say that they are done. Your next result names the new files.',
  );
  return ok({ url: `${origin}/links/${secret}/`, expires: new Date(expires).toISOString() });
}
