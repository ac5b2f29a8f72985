import type { EgressDecision, Events } from './events.ts';

/** Of each outcome in one period, so that refusals cannot hide where code did get through. */
const TARGETS = 60;
const [FIRST_PERIOD_MS, LONGEST_PERIOD_MS] = [60_000, 3600_000];

type Verdict = 'allowed' | 'refused';
type Who = Pick<EgressDecision, 'principal' | 'session'>;

/**
 * One sandbox's connections, in a bounded number of lines: code must not be able to push the rest out of the audit log.
 * In each period a target's first connection is written at once, and the others are counted. Each period is twice as
 * long as the last.
 */
export class EgressAudit {
  readonly #events: Events;
  readonly #who: Who;
  /** Targets past the bound share the key undefined. */
  readonly #repeats: Record<Verdict, Map<string | undefined, number>> = { allowed: new Map(), refused: new Map() };
  #periodMs = FIRST_PERIOD_MS;
  #timer: NodeJS.Timeout | undefined;

  constructor(events: Events, who: Who) {
    this.#events = events;
    this.#who = who;
  }

  add(target: string, reason: string | undefined): void {
    const outcome = reason === undefined ? 'allowed' : 'refused';
    const repeats = this.#repeats[outcome];
    this.#timer ??= setTimeout(() => this.flush(), this.#periodMs).unref();
    if (!repeats.has(target) && repeats.size < TARGETS) {
      repeats.set(target, 0);
      return void this.#events.emit('egress', { ...this.#who, target, outcome, reason });
    }
    const key = repeats.has(target) ? target : undefined;
    repeats.set(key, (repeats.get(key) ?? 0) + 1);
  }

  flush(): void {
    clearTimeout(this.#timer);
    [this.#timer, this.#periodMs] = [undefined, Math.min(LONGEST_PERIOD_MS, 2 * this.#periodMs)];
    for (const [outcome, counts] of Object.entries(this.#repeats)) {
      for (const [target, repeats] of counts)
        if (repeats > 0) this.#events.emit('egress', { ...this.#who, target, outcome, repeats });
      counts.clear();
    }
  }
}
