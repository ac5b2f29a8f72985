import pLimit, { type LimitFunction } from 'p-limit';
import { PymcpError } from '../base/errors.ts';
import { deferred, within } from '../base/waiting.ts';
import type { Profile } from '../policy/profile.ts';
import type { Settings } from '../policy/settings.ts';

export interface Occupant {
  readonly profile: Profile;
  /** When it was last used, or undefined while it is in use. */
  readonly idleSince: number | undefined;
  evict(): Promise<void>;
}

/** Who may have a live sandbox. Each principal waits in a queue of its own, so none can crowd out another. */
export class Capacity {
  readonly #limits: Settings['sessions'];
  readonly #live = new Set<Occupant>();
  readonly #queues = new Map<string, LimitFunction>();
  #changed = deferred();

  constructor(limits: Settings['sessions']) {
    this.#limits = limits;
  }

  get size(): number {
    return this.#live.size;
  }

  async admit(occupant: Occupant): Promise<void> {
    const { principal } = occupant.profile;
    const queue = this.#queues.get(principal) ?? pLimit(1);
    this.#queues.set(principal, queue);
    const waiting = queue.activeCount + queue.pendingCount;
    const admitted = waiting === 0 && this.#tryAdmit(occupant);
    if (admitted) return admitted.room;
    if (waiting >= this.#limits.queue) throw this.#refusal(occupant, 'and the queue is full');
    const deadline = Date.now() + this.#limits.queue_secs * 1000;
    const turn = await queue(async () => {
      for (;;) {
        const now = this.#tryAdmit(occupant);
        if (now) return now;
        if (Date.now() >= deadline) throw this.#refusal(occupant, `and none came free in ${this.#limits.queue_secs} s`);
        await within(deadline - Date.now(), this.#changed.promise);
      }
    });
    return turn.room;
  }

  release(occupant: Occupant): void {
    this.#live.delete(occupant);
    this.wake();
  }

  /** Call when a occupant has become idle. */
  wake(): void {
    this.#changed.resolve();
    this.#changed = deferred();
  }

  #tryAdmit(occupant: Occupant): { room: Promise<void> | undefined } | undefined {
    const live = [...this.#live].filter((other) => other !== occupant);
    const own = live.filter((other) => other.profile.principal === occupant.profile.principal);
    const rivals = own.length >= occupant.profile.maxLive ? own : live.length >= this.#limits.max ? live : undefined;
    const [idlest] = (rivals ?? [])
      .filter((other) => other.idleSince !== undefined)
      .sort((a, b) => (a.idleSince ?? 0) - (b.idleSince ?? 0));
    if (rivals && !idlest) return undefined;
    if (idlest) this.#live.delete(idlest);
    this.#live.add(occupant);
    return { room: idlest?.evict() };
  }

  #refusal({ profile }: Occupant, why: string): PymcpError {
    const most = Math.min(profile.maxLive, this.#limits.max);
    return new PymcpError('at_capacity', `Every sandbox that this caller may use (at most ${most}) is busy, ${why}.`);
  }
}
