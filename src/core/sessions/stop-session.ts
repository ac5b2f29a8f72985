import type { Call } from '../call.ts';
import { queueOf } from '../jobs/queue.ts';
import { ok, type Outcome } from '../outcome.ts';
import { destruction } from '../previews.ts';
import type { Uses } from '../services.ts';

/** Ends its container and its jobs, and lets another server take it. */
export async function stopSession(
  call: Call,
  _: { session: string },
  { sessions }: Uses<'sessions'>,
): Promise<Outcome> {
  const session = await call.session({ mustExist: true });
  await call.gate.pass(() => ({
    act: { ...destruction(call), kind: 'stop' },
    preview: `Would stop the session ${session.name} and its jobs.`,
  }));
  for (const job of queueOf(session).jobs) job.notices.push('It was cancelled, as the user stopped its session.');
  if (session.live)
    void session.inbox.add({ notes: ['The user stopped this session, and any work that was running.'] });
  await (await sessions()).stop(session);
  return ok({});
}
