import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { TimelineEntry } from './entry.ts';
import { storedCalls, timelineEntryOf } from './stored.ts';

const PAGE = 50;

/** A page of the session's record, newest first. `next` is the `before` of the following one. */
export async function earlierCalls(
  call: Call,
  { before }: { session: string; before?: number },
): Promise<Outcome<{ items: TimelineEntry[]; next?: number }>> {
  const rows = await storedCalls(await call.session({ mustExist: true }), { before, limit: PAGE + 1 });
  const page = rows.slice(0, PAGE);
  // A call with no checkpoint gets its row only after its answer, and so maybe after a later call.
  const items = page.map(timelineEntryOf).sort((a, b) => b.time - a.time);
  return ok({ items, next: rows.length > PAGE ? page.at(-1)?.rowid : undefined });
}
