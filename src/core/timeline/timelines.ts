import { MB } from '../../base/text.ts';
import type { Profile } from '../../policy/profile.ts';
import type { Secrets } from '../../telemetry/secrets.ts';
import type { Call } from '../call.ts';
import { indexJob } from '../jobs/stored-jobs.ts';
import type { Answer, Outcome, Picture } from '../outcome.ts';
import type { TimelineEntry } from './entry.ts';
import { entryOf, storyOf } from './snapshot.ts';
import { storiesOf } from './stories.ts';

interface Kept {
  session: string;
  /** The session's. */
  created: number;
  time: number;
  /** While it runs. */
  call?: Call;
  ended?: { at: number; entry: TimelineEntry; pictures: Picture[]; bytes: number };
}

export interface Window {
  /** When the session was made, as an earlier one may have had its name. */
  created: number | undefined;
  /** Only what has changed since, by the clock. */
  since?: number;
  /** Only what began earlier. */
  before?: number;
  limit: number;
}

const BUDGET_BYTES = 32 * MB;

/**
 * The latest calls of each session, for the console to follow without a sandbox. Whoever has most in memory loses their
 * oldest. Each also goes to its session's record.
 */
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
    const { opened, caller } = call;
    // An approver's dry run is not for the requester to read.
    if (opened?.name === undefined || caller.triedBy || (caller.via === 'console' && call.isOnlyLooking)) return;
    // Its job has an entry of its own.
    if (call.tool === 'get_job') return;
    const { name: session, profile, created } = opened;
    const own = this.#byPrincipal.get(profile.principal) ?? { calls: new Map<string, Kept>(), bytes: 0 };
    // No two have the same time, which also pages them.
    this.#lastTime = Math.max(Date.now(), this.#lastTime + 0.01);
    this.#byPrincipal.set(profile.principal, own);
    const [time, masks] = [this.#lastTime, this.#masksOf(caller.profile)];
    own.calls.set(call.id, { session, created, time, call });
    storiesOf(opened).follow(call, () => storyOf(call, entryOf(call, time, undefined, masks), masks));
  }

  answered(call: Call, { result, pictures }: Answer): void {
    const job = result.status === 'running' ? call.job : undefined;
    if (!job) return this.#end(call, result, pictures);
    const index = (): unknown => call.opened && indexJob(call, job, call.opened);
    if (call.opened) storiesOf(call.opened).renew(call);
    index();
    void job.done.then(() => (index(), this.#end(call, job.outcome ?? result, job.pictures)));
  }

  /** Newest first. */
  list(principal: string, session: string, { created, since = 0, before = Infinity, limit }: Window): TimelineEntry[] {
    const all = [...(this.#byPrincipal.get(principal)?.calls.values() ?? [])];
    return all
      .filter((each) => each.session === session && (each.call?.opened ?? each).created === created)
      .filter((each) => each.time < before && (each.ended?.at ?? Infinity) >= since)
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
    if (!own || !kept || !call.opened) return;
    const masks = this.#masksOf(call.caller.profile);
    const entry = { ...entryOf(call, kept.time, outcome, masks), pictures: pictures.length };
    storiesOf(call.opened).end(call, storyOf(call, entry, masks));
    kept.created = call.opened.created;
    const bytes = pictures.reduce((sum, { data }) => sum + data.length, 400 + JSON.stringify(entry).length);
    Object.assign(kept, { call: undefined, ended: { at: Date.now(), entry, pictures, bytes } });
    own.bytes += bytes;
    this.#bytes += bytes;
    if (call.opened.deleted) this.#drop(own, ({ session }) => session === kept.session, 0);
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
