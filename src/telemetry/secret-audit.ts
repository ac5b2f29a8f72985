import type { EgressDecision, Events, SecretUse } from './events.ts';

const PERIOD_MS = 3600_000;
/** In a period, so many uses have a line even if they repeat an earlier one. */
const OWN_LINES = 1000;

/**
 * One sandbox's uses of secrets. Code must be able neither to push the audit log away nor to hide in it. So repeats are
 * counted, and past a bound a new kind of use is refused rather than left out.
 */
export class SecretAudit {
  readonly #events: Events;
  readonly #who: Pick<EgressDecision, 'principal' | 'session'>;
  readonly #most: number;
  readonly #repeats = new Map<string, number>();
  #lines = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(events: Events, who: Pick<EgressDecision, 'principal' | 'session'>, most: number) {
    this.#events = events;
    this.#who = who;
    this.#most = most;
  }

  /** False if there is no room for it, and it may not go ahead. */
  add(use: SecretUse, reason?: string): boolean {
    const line = { ...use, outcome: reason === undefined ? 'allowed' : 'refused', reason };
    const key = JSON.stringify(line);
    const repeats = this.#repeats.get(key);
    if (repeats === undefined && this.#repeats.size >= this.#most) return false;
    this.#timer ??= setTimeout(() => this.flush(), PERIOD_MS).unref();
    const written = repeats === undefined || this.#lines++ < OWN_LINES;
    this.#repeats.set(key, (repeats ?? 0) + (written ? 0 : 1));
    if (written) this.#events.emit('secretUsed', { ...this.#who, ...line });
    return true;
  }

  flush(): void {
    clearTimeout(this.#timer);
    for (const [key, repeats] of this.#repeats)
      if (repeats > 0)
        this.#events.emit('secretUsed', {
          ...this.#who,
          ...(JSON.parse(key) as SecretUse & { outcome: string }),
          repeats,
        });
    this.#repeats.clear();
    [this.#timer, this.#lines] = [undefined, 0];
  }
}
