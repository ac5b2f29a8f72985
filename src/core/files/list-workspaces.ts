import { PymcpError } from '../../base/errors.ts';
import { ignore } from '../../base/waiting.ts';
import { type GuardedPath, WORKSPACE } from '../../fs-guard/path.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';

/** With no path, the session's workspace itself. */
export interface WorkspaceEntry {
  session: string;
  path?: string;
  size?: number;
}

const PAGE = 500;

/** Each of the caller's sessions, and the files of those that are live. It starts no sandbox. */
export async function listWorkspaces(
  { caller: { profile } }: Call,
  { cursor = '' }: { cursor?: string },
  services: Uses<'directory'>,
): Promise<Outcome<{ entries: WorkspaceEntry[]; next_cursor?: string }>> {
  const [, from = '', after] = /^([\w.-]+):((?:[0-9a-f]{2})*)$/.exec(cursor) ?? [];
  if (cursor && after === undefined)
    throw new PymcpError('invalid_argument', 'That cursor did not come from this server.');
  const directory = await services.directory();
  const names = (await directory.list(profile.principal)).map(({ name }) => name).filter((name) => name >= from);
  const entries: WorkspaceEntry[] = [];
  for (const session of names.sort()) {
    const resumed = session === from ? (after ?? '') : '';
    if (entries.length >= PAGE) return ok({ entries, next_cursor: `${session}:` });
    if (!resumed) entries.push({ session });
    const request = { path: WORKSPACE as GuardedPath, recursive: true, limit: PAGE, after: resumed };
    const page = await directory.liveSandbox(profile.principal, session)?.request('list_folder', request).catch(ignore);
    for (const { path, type, size } of page?.entries ?? []) if (type === 'file') entries.push({ session, path, size });
    if (page?.next) return ok({ entries, next_cursor: `${session}:${page.next}` });
  }
  return ok({ entries });
}
