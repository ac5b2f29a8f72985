import type { SessionSummary } from '../../sessions/directory.ts';
import type { Call } from '../call.ts';
import { EVERYONE } from '../caller.ts';
import { ok, type Outcome } from '../outcome.ts';
import { type Page, pageKey, pageOf } from '../paging.ts';
import type { Uses } from '../services.ts';

/** The last used first. Without `owner`, the caller's own, which then do not name theirs. */
export async function listSessions(
  call: Call,
  args: Page & { owner?: string },
  { directory }: Uses<'directory'>,
): Promise<Outcome<{ sessions: (Omit<SessionSummary, 'owner'> & { owner?: string })[]; next_cursor?: string }>> {
  const { principal } = call.caller.profile;
  const owner = args.owner ?? principal;
  const found = await (await directory()).list(owner === EVERYONE ? undefined : owner);
  const all = found.map((each) => (each.owner === principal ? each : { ...each, summary: undefined }));
  const { items, next_cursor } = pageOf(all, ({ last_used, name }) => pageKey(Date.parse(last_used), name), args);
  return ok({
    sessions: args.owner === undefined ? items.map(({ owner: _, ...session }) => session) : items,
    next_cursor,
  });
}
