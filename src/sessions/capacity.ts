import pLimit, { type LimitFunction } from 'p-limit';
import { PymcpError } from '../base/errors.ts';
import { deferred, within } from '../base/waiting.ts';
import type { Profile } from '../policy/profile.ts';
import type { Settings } from '../policy/settings.ts';

export interface Tenant {
  readonly profile: Profile;
  /** When it was last used, or undefined while it is in use. */
  readonly idleSince: number | undefined;
  giveWay(): Promise<void>;
}

/** Who may have a live sandbox. Each principal waits in a queue of its own, so none can crowd out another. */
export class Capacity {
  readonly #limits: Settings['sessions'];
  readonly #live = new Set<Tenant>();
  readonly #queues = new Map<string, LimitFunction>();
  #changed = deferred();

  constructor(limits: Settings['sessions']) {
    this.#limits = limits;
  }

  get size(): number {
    return this.#live.size;
  }

  async admit(tenant: Tenant): Promise<void> {
    const { principal } = tenant.profile;
    const queue = this.#queues.get(principal) ?? pLimit(1);
    this.#queues.set(principal, queue);
    const waiting = queue.activeCount + queue.pendingCount;
    const admitted = waiting === 0 && this.#tryAdmit(tenant);
    if (admitted) return admitted.room;
    if (waiting >= this.#limits.queue) throw this.#refusal(tenant, 'and the queue is full');
    const deadline = Date.now() + this.#limits.queue_secs * 1000;
    const turn = await queue(async () => {
      for (;;) {
        const now = this.#tryAdmit(tenant);
        if (now) return now;
        if (Date.now() >= deadline) throw this.#refusal(tenant, `and none came free in ${this.#limits.queue_secs} s`);
        await within(deadline - Date.now(), this.#changed.promise);
      }
    });
    return turn.room;
  }

  release(tenant: Tenant): void {
    this.#live.delete(tenant);
    this.wake();
  }

  /** Call when a tenant has become idle. */
  wake(): void {
    this.#changed.resolve();
    this.#changed = deferred();
  }

  #tryAdmit(tenant: Tenant): { room: Promise<void> | undefined } | undefined {
    const live = [...this.#live].filter((other) => other !== tenant);
    const own = live.filter((other) => other.profile.principal === tenant.profile.principal);
    const rivals = own.length >= tenant.profile.maxLive ? own : live.length >= this.#limits.max ? live : undefined;
    const [idlest] = (rivals ?? [])
      .filter((other) => other.idleSince !== undefined)
      .sort((a, b) => (a.idleSince ?? 0) - (b.idleSince ?? 0));
    if (rivals && !idlest) return undefined;
    if (idlest) this.#live.delete(idlest);
    this.#live.add(tenant);
    return { room: idlest?.giveWay() };
  }

  #refusal({ profile }: Tenant, why: string): PymcpError {
    const most = Math.min(profile.maxLive, this.#limits.max);
    return new PymcpError('at_capacity', `Every sandbox that this caller may use (at most ${most}) is busy, ${why}.`);
  }
}
