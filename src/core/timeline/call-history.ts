import type { ReplyTo } from '../../sandbox/messages.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';

/** What the session's history has of an earlier call: the checkpoint before it, and short diffs of what it changed. */
export async function callHistory(
  call: Call,
  { ref }: { session: string; ref: string },
): Promise<Outcome<ReplyTo<'call_history'>>> {
  const sandbox = await (await call.session({ mustExist: true })).sandbox();
  const { body: _, ...found } = await sandbox.request('call_history', { ref });
  return ok(found);
}
