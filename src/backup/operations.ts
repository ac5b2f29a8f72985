import type { Readable, Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Call } from '../core/call.ts';
import { ok, type Outcome } from '../core/outcome.ts';
import type { Uses } from '../core/services.ts';
import type { Limits } from '../policy/schema.ts';
import type { Claim } from '../sandbox/messages.ts';
import { sessionKey } from '../sandbox/registry.ts';
import { receiveVolume, sendVolume } from './volumes.ts';

// Only for the command line on the server's own machine: no token gives another's files.

export async function backUpSession(
  call: Call,
  { owner, session: name, open }: { owner: string; session: string; open: () => Writable },
  services: Uses<'sessions' | 'starter' | 'registry'>,
): Promise<Outcome> {
  const [sessions, starter, registry] = await Promise.all([
    services.sessions(),
    services.starter(),
    services.registry(),
  ]);
  call.details.session = name;
  call.gate.recordBegun('transfer', { direction: 'out' });
  await sessions.holding(owner, name, (live) =>
    sendVolume({ starter, registry }, { owner, name, live }, (volume) => pipeline(volume, open())),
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
  services: Uses<'starter' | 'registry' | 'tombstones'>,
): Promise<Outcome> {
  call.details.session = claim.name;
  call.gate.recordBegun('transfer', { direction: 'in', replaces: stopEarlier && true });
  const [tombstones, starter, registry] = await Promise.all([
    services.tombstones(),
    services.starter(),
    services.registry(),
  ]);
  await receiveVolume({ starter, registry }, claim, limits, source, stopEarlier);
  tombstones.leave(
    sessionKey(claim.owner, claim.name),
    `The user restored the session ${claim.name} from a backup. Whatever was done after that backup is gone.`,
  );
  return ok({});
}
