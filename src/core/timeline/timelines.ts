import { MB } from '../../base/text.ts';
import type { Profile } from '../../policy/profile.ts';
import type { Secrets } from '../../telemetry/secrets.ts';
import type { Call } from '../call.ts';
import type { Answer, Outcome, Picture } from '../outcome.ts';
import type { TimelineEntry } from './entry.ts';
import { entryOf } from './snapshot.ts';

interface Kept {
  session: string;
  time: number;
  /** While it runs. */
  call?: Call;
  ended?: { at: number; entry: TimelineEntry; pictures: Picture[]; bytes: number };
}

export interface Window {
  /** Only what has changed since, by the clock. */
  since?: number;
  /** Only what began earlier. */
  before?: number;
  limit: number;
}

const BUDGET_BYTES = 32 * MB;
/** What the console does to look at a session is no part of its story. */
const LOOKING = /^(console .*|list_directory|read_file|download)$/;

/** The latest calls of each session, for the console. They are only in memory: whoever has most loses their oldest. */
export class Timelines {
  readonly #byPrincipal = new Map<string, { calls: Map<string, Kept>; bytes: number }>();
  readonly #masksOf: (profile: Profile) => Secrets;
  #bytes = 0;
  #lastTime = 0;

  constructor(masksOf: (profile: Profile) => Secrets) {
    this.#masksOf = masksOf;
  }

  /** Once its session is open. */
  add(call: Call): void {
    const { name: session, profile } = call.opened ?? {};
    // An approver's dry run is not for the requester to read.
    if (!session || !profile || call.caller.triedBy || (call.caller.via === 'console' && LOOKING.test(call.tool)))
      return;
    const own = this.#byPrincipal.get(profile.principal) ?? { calls: new Map<string, Kept>(), bytes: 0 };
    // No two have the same time, which also pages them.
    this.#lastTime = Math.max(Date.now(), this.#lastTime + 0.01);
    this.#byPrincipal.set(profile.principal, own);
    own.calls.set(call.id, { session, time: this.#lastTime, call });
  }

  answered(call: Call, { result, pictures }: Answer): void {
    const job = result.status === 'running' ? (call.job ?? call.standIn) : undefined;
    if (job) void job.done.then(() => this.#end(call, job.outcome ?? result, job.pictures));
    else this.#end(call, result, pictures);
  }

  /** Newest first. */
  list(principal: string, session: string, { since = 0, before = Infinity, limit }: Window): TimelineEntry[] {
    const all = [...(this.#byPrincipal.get(principal)?.calls.values() ?? [])];
    return all
      .filter((each) => each.session === session && each.time < before && (each.ended?.at ?? Infinity) >= since)
      .slice(-limit)
      .reverse()
      .flatMap(
        ({ call, time, ended }) =>
          ended?.entry ?? (call ? entryOf(call, time, undefined, this.#masksOf(call.caller.profile)) : []),
      );
  }

  find(principal: string, id: string): Pick<Kept, 'call' | 'ended'> | undefined {
    return this.#byPrincipal.get(principal)?.calls.get(id);
  }

  #end(call: Call, outcome: Outcome, pictures: Picture[]): void {
    const own = this.#byPrincipal.get(call.opened?.profile.principal ?? '');
    const kept = own?.calls.get(call.id);
    if (!own || !kept) return;
    const entry = {
      ...entryOf(call, kept.time, outcome, this.#masksOf(call.caller.profile)),
      pictures: pictures.length,
    };
    const bytes = pictures.reduce((sum, { data }) => sum + data.length, 400 + JSON.stringify(entry).length);
    Object.assign(kept, { call: undefined, ended: { at: Date.now(), entry, pictures, bytes } });
    own.bytes += bytes;
    this.#bytes += bytes;
    if (call.opened?.deleted) this.#drop(own, ({ session }) => session === kept.session, 0);
    while (this.#bytes > BUDGET_BYTES) {
      const largest = [...this.#byPrincipal.values()].reduce((a, b) => (a.bytes >= b.bytes ? a : b));
      this.#drop(largest, () => true, largest.bytes * 0.9);
    }
  }

  /** The oldest first, until `down` bytes are left. */
  #drop(own: { calls: Map<string, Kept>; bytes: number }, may: (kept: Kept) => boolean, down: number): void {
    for (const [id, kept] of own.calls) {
      if (own.bytes <= down) return;
      if (!kept.ended || !may(kept)) continue;
      own.calls.delete(id);
      own.bytes -= kept.ended.bytes;
      this.#bytes -= kept.ended.bytes;
    }
  }
}
