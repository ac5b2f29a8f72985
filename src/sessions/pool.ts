import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { ignore } from '../base/waiting.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { type Starter, NOBODY, type Shape } from './starter.ts';

export interface PoolOptions {
  shape: Shape;
  size: number;
  preload: string[];
  /** How many sandboxes the cap leaves room for. */
  room: () => number;
  isBusy: () => boolean;
}

interface Slot {
  starting: Promise<Sandbox>;
  ready: boolean;
}

// A replacement would compete for the CPU with the call that emptied its place.
const REFILL_DELAY_MS = 400;
const REFILL_DELAYS = 5;
/** Sandboxes that are taken this close together are a batch, for which the next is started at once. */
const BATCH_MS = 1500;
const LOOK_MS = 25;
/** Work ahead gives way to calls for so long in all, or a server that is always busy would never do it. */
const PATIENCE_MS = 20_000;
const WORK_AHEAD_MS = 300_000;

/** Sandboxes that have started and served nobody. One that is taken never comes back. */
export class Pool {
  readonly #starter: Starter;
  readonly #options: PoolOptions;
  readonly #leaving = new Set<Promise<void>>();
  readonly #oneAtATime = pLimit(1);
  #slots: Slot[] = [];
  #lastTaken = -Infinity;
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(starter: Starter, options: PoolOptions) {
    this.#starter = starter;
    this.#options = options;
  }

  get ready(): number {
    return this.#slots.filter((slot) => slot.ready).length;
  }

  /** From the pool if it has one of this shape, and started on the spot if not. */
  async take(owner: string, shape: Shape): Promise<Sandbox> {
    const fits = isDeepStrictEqual(shape, this.#options.shape);
    const slot = fits ? (this.#slots.find((each) => each.ready) ?? this.#slots[0]) : undefined;
    this.#slots = this.#slots.filter((each) => each !== slot);
    this.trim();
    if (fits && performance.now() - this.#lastTaken < BATCH_MS) queueMicrotask(() => this.fill());
    if (fits) this.#lastTaken = performance.now();
    const pooled = await slot?.starting;
    if (pooled?.lost) this.#leave(Promise.resolve(pooled));
    const sandbox = pooled && !pooled.lost ? pooled : await this.#starter.fresh(owner, shape);
    this.fillSoon();
    return sandbox;
  }

  fill(): void {
    const { shape, size, preload, room } = this.#options;
    while (!this.#closed && this.#slots.length < Math.min(size, room())) {
      const slot: Slot = { starting: this.#starter.fresh(NOBODY, shape, preload), ready: false };
      this.#slots.push(slot);
      // A failure is not retried here. The next call meets it, and can report it.
      const watch = async (): Promise<void> => {
        const sandbox = await slot.starting;
        slot.ready = true;
        if (preload.length > 0) this.#oneAtATime(() => this.#workAhead(slot, sandbox)).catch(ignore);
        await sandbox.ended;
      };
      void watch()
        .catch(ignore)
        .then(() => this.#drop(slot));
    }
  }

  fillSoon(delays = REFILL_DELAYS): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      if (delays > 1 && this.#options.isBusy()) this.fillSoon(delays - 1);
      else this.fill();
    }, REFILL_DELAY_MS).unref();
  }

  /** Sandboxes of another shape are replaced. */
  reshape(shape: Shape): void {
    if (isDeepStrictEqual(shape, this.#options.shape)) return;
    const wasFilled = this.#slots.length > 0;
    this.#options.shape = shape;
    for (const slot of this.#slots) this.#drop(slot);
    if (wasFilled) this.fill();
  }

  /** Gives up sandboxes that the cap has no room for. */
  trim(): void {
    for (const slot of this.#slots.slice(Math.max(0, this.#options.room()))) this.#drop(slot);
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearTimeout(this.#timer);
    for (const slot of this.#slots) this.#drop(slot);
    await Promise.all(this.#leaving);
  }

  /** It continues only while no call runs. The claim of a session ends a pause. */
  async #workAhead(slot: Slot, sandbox: Sandbox): Promise<void> {
    const isWaiting = (): boolean => this.#slots.includes(slot);
    let [patience, paused, done] = [PATIENCE_MS, false, false];
    const mustWait = (): boolean => this.#options.isBusy() && (patience -= LOOK_MS) > 0;
    do await sleep(LOOK_MS, undefined, { ref: false });
    while (isWaiting() && mustWait());
    if (!isWaiting()) return;
    const end = (): void => void (done = true);
    sandbox.request('work_ahead', {}, { deadlineMs: WORK_AHEAD_MS }).then(end, end);
    for (; isWaiting() && !done; await sleep(LOOK_MS, undefined, { ref: false }))
      if (paused !== mustWait()) await sandbox.request('give_way', { paused: (paused = !paused) });
  }

  #drop(slot: Slot): void {
    if (!this.#slots.includes(slot)) return;
    this.#slots = this.#slots.filter((each) => each !== slot);
    this.#leave(slot.starting);
  }

  #leave(starting: Promise<Sandbox>): void {
    const leaving = starting.then((sandbox) => this.#starter.discard(sandbox)).catch(ignore);
    this.#leaving.add(leaving);
    void leaving.then(() => this.#leaving.delete(leaving));
  }
}
