import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../base/errors.ts';
import { DAY_MS, retentionOf } from '../base/stored.ts';
import type { Events } from '../telemetry/events.ts';
import type { Log } from '../telemetry/log.ts';
import type { Hello } from '../sandbox/messages.ts';
import type { Starter } from './starter.ts';
import type { Tombstones } from './tombstones.ts';
import { type Registry, type SessionRecord, sessionKey } from '../sandbox/registry.ts';

/** The name in the claim of an ephemeral run's volume. */
export const EPHEMERAL = '';

export interface SweepContext {
  starter: Starter;
  registry: Registry;
  log: Log;
  events: Events;
  tombstones: Tombstones;
  /** This server's own. A session has the one that it was last used with. */
  retentionDays: number;
}

/**
 * Brings the index and the volumes back into step. A volume is removed only if it shows, when read in a sandbox, that it
 * is unclaimed and empty, an ephemeral run's, or unused for the retention time. The index alone never decides.
 */
export class Sweep {
  readonly #context: SweepContext;

  constructor(context: SweepContext) {
    this.#context = context;
  }

  /** Gives a record to each workspace that has lost its own. Returns the spare volumes of servers that have gone. */
  async recover(): Promise<string[]> {
    const { starter, registry } = this.#context;
    await starter.backend.removeOrphans((server) => registry.isAlive(server));
    const spareBefore = registry.spares();
    const volumes = await starter.backend.listVolumes();
    const [indexed, spare] = [this.#indexed(), new Set([...spareBefore, ...registry.spares()])];
    const unknown = volumes.filter(({ name, inUse }) => !inUse && !indexed.has(name));
    await Promise.all(unknown.filter(({ name }) => !spare.has(name)).map(({ name }) => this.examine(name)));
    const abandoned = [];
    for (const { name, server } of unknown)
      if (spare.has(name) && !(await registry.isAlive(server))) abandoned.push(name);
    return abandoned;
  }

  async examine(volume: string): Promise<void> {
    const { starter, registry, log } = this.#context;
    const key = sessionKey('', volume);
    try {
      // Another server may be at the same work. Its result is then in the index.
      for (let waited = 0; !(await registry.lease(key)); waited++) {
        if (waited > 300) return;
        await sleep(100);
      }
      if (this.#indexed().has(volume) || !(await starter.backend.hasVolume(volume))) return;
      const { claim, empty } = await starter.inspect(volume);
      if (claim && claim.name !== EPHEMERAL) await this.#adopt(volume, claim);
      else if (claim || empty) await starter.removeVolume(volume);
      else log.warn('A volume has files but no owner, and is left alone.', { volume });
    } catch (error) {
      log.warn('A volume could not be examined, and is left alone.', { volume, reason: messageOf(error) });
    } finally {
      registry.release(key);
    }
  }

  expiryOf(record: SessionRecord): number {
    return record.last_used + retentionOf(record, this.#context.retentionDays) * DAY_MS;
  }

  isDue(record: SessionRecord): boolean {
    return this.expiryOf(record) < Date.now();
  }

  /** The caller has the lease of the session. */
  async expire(record: SessionRecord): Promise<void> {
    const { starter, registry, log, events, tombstones, retentionDays } = this.#context;
    const key = sessionKey(record.owner, record.name);
    if (!(await starter.backend.hasVolume(record.volume))) return registry.remove(key);
    const { claim, empty } = await starter.inspect(record.volume);
    // Its next use writes the claim again.
    if (!claim && !empty) return registry.write({ ...record, last_used: Date.now() });
    if (claim?.owner !== record.owner || claim.name !== record.name) return registry.remove(key);
    const truth = { ...record, last_used: claim.last_used, retention_days: retentionOf(claim, retentionDays) };
    if (!this.isDue(truth)) return registry.write(truth);
    await starter.removeVolume(record.volume);
    await registry.remove(key);
    tombstones.leave(key, `The session ${record.name} expired after ${truth.retention_days} days without use.`);
    const who = { principal: record.owner, session: record.name };
    events.emit('expired', {
      ...who,
      last_used: new Date(truth.last_used).toISOString(),
      retention_days: truth.retention_days,
    });
    log.info('An unused session has expired.', who);
  }

  async #adopt(volume: string, claim: NonNullable<Hello['claim']>): Promise<void> {
    const { registry, log } = this.#context;
    const taken = registry.read(sessionKey(claim.owner, claim.name));
    const name = taken ? `${claim.name.slice(0, 44)}-recovered-${volume.slice(-6)}` : claim.name;
    // Its time starts again: whoever lost the index could not see that it was about to expire.
    await registry.write({ ...claim, name, volume, last_used: Date.now() });
    registry.unmarkSpare(volume);
    log.info('A session was recovered from its volume.', { principal: claim.owner, session: name });
  }

  #indexed(): Set<string> {
    return new Set(this.#context.registry.all().map((record) => record.volume));
  }
}
