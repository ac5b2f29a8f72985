import type { ReplyTo } from '../../sandbox/messages.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';

/** Which of the calls since a time, in ms, have been taken back. */
export async function undoneCalls(
  call: Call,
  { since }: { session: string; since: number },
): Promise<Outcome<ReplyTo<'undone'>>> {
  const sandbox = await (await call.session({ mustExist: true })).sandbox();
  // The sandbox has a clock of its own.
  const { calls } = await sandbox.request('undone', { since: since / 1000 - 60 });
  return ok({ calls });
}
