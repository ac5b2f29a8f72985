import type { Readable } from 'node:stream';
import { PymcpError } from '../base/errors.ts';
import { randomName } from '../base/files.ts';
import { ignore } from '../base/waiting.ts';
import type { Limits } from '../policy/schema.ts';
import type { Claim } from '../sandbox/messages.ts';
import { type Registry, sessionKey } from '../sandbox/registry.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { receiveFrom, sendTo } from '../sandbox/transfer.ts';
import type { Starter } from '../sessions/starter.ts';
import { EPHEMERAL } from '../sessions/sweep.ts';

// Volumes as streams, which only a sandbox reads or writes.

export interface Stores {
  starter: Starter;
  registry: Registry;
}

/** The caller has the lease of the session. `live` is its sandbox, if it has one. */
export async function sendVolume(
  { starter, registry }: Stores,
  { owner, name, live }: { owner: string; name: string; live: Sandbox | undefined },
  consume: (volume: Readable) => Promise<void>,
): Promise<void> {
  const send = (sandbox: Sandbox): Promise<void> => receiveFrom(sandbox, 'send_volume', {}, consume).then(ignore);
  if (live) return send(live);
  const volume = registry.read(sessionKey(owner, name))?.volume;
  const gone = new PymcpError('unknown_session', `The session ${name} has no volume any more.`);
  if (!volume || !(await starter.backend.hasVolume(volume))) throw gone;
  await starter.onVolume(volume, (sandbox) =>
    (sandbox.hello.claim?.owner ?? owner) === owner ? send(sandbox) : Promise.reject(gone),
  );
}

/**
 * Fills a new volume, and gives it the name once it is whole. With `stopEarlier` it replaces a session of that name, whose
 * volume goes last: a kill at any moment leaves one of the two under the name, and at worst the other as a recovered one.
 */
export async function receiveVolume(
  { starter, registry }: Stores,
  claim: Claim,
  limits: Limits,
  source: Readable,
  stopEarlier: (() => Promise<void>) | undefined,
): Promise<void> {
  const [volume, key] = [`pymcp-${randomName(10)}`, sessionKey(claim.owner, claim.name)];
  const taken = new PymcpError(
    'already_exists',
    `The session ${claim.name} has been made meanwhile, and is left as it is.`,
    'Restore again with --overwrite.',
  );
  const inUse = new PymcpError('session_held', `The session ${claim.name} is in use, and is left as it is.`);
  let earlier: string | undefined;
  const fill = async (sandbox: Sandbox): Promise<void> => {
    await sendTo(sandbox, 'receive_volume', { claim: { ...claim, name: EPHEMERAL } }, source);
    await stopEarlier?.();
    if (!(await registry.lease(key))) throw stopEarlier ? inUse : taken;
    earlier = registry.read(key)?.volume;
    if (earlier && !stopEarlier) throw taken;
    const days = [claim.retention_days, registry.read(key)?.retention_days].map((each) => each ?? 0);
    claim = { ...claim, retention_days: Math.max(...days) || undefined };
    await sandbox.request('claim', { claim });
  };
  registry.markSpare(volume);
  try {
    try {
      await starter.backend.createVolume(volume, limits);
      await starter.onVolume(volume, fill, limits);
      await registry.write({ ...claim, volume, last_used: Date.now() });
    } catch (error) {
      await starter.abandon(volume).catch(ignore);
      throw error;
    }
    registry.unmarkSpare(volume);
    if (earlier) await starter.abandon(earlier).catch(ignore);
  } finally {
    registry.release(key);
  }
}
