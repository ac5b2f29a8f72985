import type { Readable, Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Claim } from '../../sandbox/messages.ts';
import type { Limits } from '../../policy/schema.ts';
import { sessionKey } from '../../sandbox/registry.ts';
import { receiveVolume, sendVolume } from '../../sessions/backups.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';

// Only for the command line on the server's own machine: no token gives another's files.

export async function backUpSession(
  call: Call,
  { owner, session: name, open }: { owner: string; session: string; open: () => Writable },
  services: Uses<'sessions'>,
): Promise<Outcome> {
  const sessions = await services.sessions();
  call.details.session = name;
  call.gate.recordBegun('transfer', { direction: 'out' });
  await sessions.holding(owner, name, (live) =>
    sendVolume(sessions.stores, { owner, name, live }, (volume) => pipeline(volume, open())),
  );
  return ok({});
}

export async function restoreSession(
  call: Call,
  {
    claim,
    limits,
    source,
    stopEarlier,
  }: { claim: Claim; limits: Limits; source: Readable; stopEarlier?: () => Promise<void> },
  services: Uses<'sessions'>,
): Promise<Outcome> {
  call.details.session = claim.name;
  call.gate.recordBegun('transfer', { direction: 'in', replaces: stopEarlier && true });
  const { stores, tombstones } = await services.sessions();
  await receiveVolume(stores, claim, limits, source, stopEarlier);
  tombstones.leave(
    sessionKey(claim.owner, claim.name),
    `The user restored the session ${claim.name} from a backup. Whatever was done after that backup is gone.`,
  );
  return ok({});
}
