import { messageOf, PymcpError } from '../base/errors.ts';
import { DAY_MS } from '../base/stored.ts';
import { once } from '../base/waiting.ts';
import { sessionKey } from '../sandbox/registry.ts';
import type { Leases } from './leases.ts';
import type { OpenedHosts } from './opened-hosts.ts';
import type { Pool } from './pool.ts';
import { Sweep, type SweepContext } from './sweep.ts';

type Context = SweepContext & { leases: Leases; pool: Pool; openedHosts: OpenedHosts };

const SWEEP_MS = 600_000;

/** Runs recovery, expiry and other clean-up in the background. */
export class Housekeeping {
  /** The owner of each session that the index had at the last recovery, or that was made since, by its key. */
  known = new Map<string, string>();
  recovered = once(() => this.#recover());
  readonly sweep: Sweep;
  readonly #context: Context;
  readonly #tasks = new Set<Promise<unknown>>();
  #timer: NodeJS.Timeout | undefined;
  #isStopped = false;

  constructor(context: Context) {
    this.#context = context;
    this.sweep = new Sweep(context);
  }

  /** Fills the pool and begins the sweeps. Says whether this call was the one that began them. */
  start(): boolean {
    if (this.#timer || this.#isStopped) return false;
    const every = Math.max(1000, Math.min(SWEEP_MS, this.#context.retentionDays * DAY_MS));
    this.#timer = setInterval(() => this.inBackground(this.#sweepAll(true)), every).unref();
    this.#context.pool.fill();
    this.inBackground(this.#sweepAll(false));
    return true;
  }

  /** Call it for a name that the index lacks. If the index had that name before, it has lost entries and is rebuilt. */
  recoverMissing(key: string): Promise<void> {
    if (this.known.has(key)) this.recovered = once(() => this.#recover());
    return this.recovered();
  }

  inBackground(work: Promise<unknown>): void {
    const task = work.catch(this.report).finally(() => this.#tasks.delete(task));
    this.#tasks.add(task);
  }

  readonly report = (error: unknown): void =>
    this.#context.log.warn('Clean-up failed, and will be tried again.', { reason: messageOf(error) });

  /** Begins nothing new, and waits for `last` and then for what still runs. */
  async stop(last: Promise<unknown>): Promise<void> {
    this.#isStopped = true;
    clearInterval(this.#timer);
    await last;
    await Promise.allSettled(this.#tasks);
  }

  async #recover(): Promise<void> {
    const abandoned = await this.sweep.recover();
    this.known = new Map(this.#context.registry.all().map(({ owner, name }) => [sessionKey(owner, name), owner]));
    for (const [key, { profile }] of this.#context.leases) this.known.set(key, profile.principal);
    const clear = async (): Promise<void> => {
      for (const volume of abandoned) if (!this.#isStopped) await this.sweep.examine(volume);
    };
    this.inBackground(clear());
  }

  async #sweepAll(again: boolean): Promise<void> {
    const { starter, tombstones, registry, leases, pool } = this.#context;
    await (again ? this.#recover() : this.recovered());
    await starter.tidy();
    tombstones.removeOld();
    for (const record of registry.all().filter((each) => this.sweep.isDue(each))) {
      const key = sessionKey(record.owner, record.name);
      const expire = async (): Promise<void> => {
        const session = leases.get(key);
        if (this.#isStopped || (session && (session.live || session.idleSince === undefined))) return;
        if (!session && !(await registry.lease(key))) return;
        try {
          await session?.close(new PymcpError('sandbox_lost', `The session ${record.name} has expired.`));
          await this.sweep.expire(record);
        } finally {
          leases.release(key);
        }
      };
      await leases.changing.run(key, expire).catch(this.report);
    }
    await this.#context.openedHosts.reviewStopped();
    if (again) pool.fill();
  }
}
