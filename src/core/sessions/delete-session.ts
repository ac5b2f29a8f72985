import { type GuardedPath, WORKSPACE } from '../../fs-guard/path.ts';
import type { ReplyTo } from '../../sandbox/messages.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { describeFiles, destruction } from '../previews.ts';
import type { Uses } from '../services.ts';

type Removed = ('container' | 'workspace' | 'history')[];

export async function deleteSession(
  call: Call,
  _: { session: string },
  { sessions }: Uses<'sessions'>,
): Promise<Outcome<{ removed: Removed; preview?: string }>> {
  const session = await call.session({ mustExist: true });
  const removed: Removed = [...(session.live ? ['container' as const] : []), 'workspace', 'history'];
  const scan = async (): Promise<ReplyTo<'scan'>> =>
    (await session.sandbox()).request('scan', { path: WORKSPACE as GuardedPath, follow: true });
  const subjects = [session.profile.principal];
  const act = destruction(call);
  const { preview } = await call.gate.pass(async () => {
    // A session whose sandbox cannot start must still be deletable.
    const skip = !call.dryRun && call.gate.isCleared(act) && !call.gate.wasPreviewed(subjects);
    const found = skip ? undefined : await scan().catch(() => undefined);
    const files = found ? describeFiles(found) : 'its files, which could not be listed';
    return {
      act,
      shown: { subjects, digest: found?.digest ?? 'unknown' },
      preview: `Would delete the session ${session.name} for good, with its packages, its history and ${files}.`,
    };
  });
  if (call.dryRun) return ok({ removed, preview });
  const tombstone = `The user deleted the session ${session.name}, with its files, at ${new Date().toISOString().slice(0, 16)}Z.`;
  await (await sessions()).stop(session, { remove: true, tombstone: call.isByPerson ? tombstone : undefined });
  return ok({ removed });
}
