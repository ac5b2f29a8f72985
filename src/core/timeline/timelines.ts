import { MB } from '../../base/text.ts';
import type { Profile } from '../../policy/profile.ts';
import type { Session } from '../../sessions/session.ts';
import type { Secrets } from '../../telemetry/secrets.ts';
import type { Call } from '../call.ts';
import { indexJob } from '../jobs/stored-jobs.ts';
import type { Answer, Outcome, Picture } from '../outcome.ts';
import type { TimelineEntry } from './entry.ts';
import { entryOf, lineAbout, storyOf } from './snapshot.ts';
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

type Own = { calls: Map<string, Kept>; bytes: number };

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
/** A job has an entry of its own, and a card only draws what an entry has. */
const UNLISTED = ['get_job', 'read_for_card'];

/**
 * The latest calls of each session, for the console to follow without a sandbox. Whoever has most in memory loses their
 * oldest. Each also goes to its session's record.
 */
export class Timelines {
  readonly #byPrincipal = new Map<string, Own>();
  readonly #keepsCode: boolean;
  readonly #masksOf: (profile: Profile) => Secrets;
  #bytes = 0;
  #lastTime = 0;

  constructor(masksOf: (profile: Profile) => Secrets, keepsCode: boolean) {
    this.#keepsCode = keepsCode;
    this.#masksOf = masksOf;
  }

  /** Once its session is open. */
  add(call: Call): void {
    const { opened, caller } = call;
    // An approver's dry run is not for the requester to read.
    if (opened?.name === undefined || caller.triedBy || (caller.via === 'console' && call.isOnlyLooking)) return;
    if (UNLISTED.includes(call.tool) || call.upload) return;
    const [time, masks] = [this.#nextTime(), this.#masksOf(caller.profile)];
    this.#own(opened).calls.set(call.id, { session: opened.name, created: opened.created, time, call });
    storiesOf(opened).follow(call, () => storyOf(call, entryOf(call, time, undefined, masks), masks));
  }

  answered(call: Call, { result, pictures }: Answer): void {
    if (call.upload) return this.#addUpload(call);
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

  #own({ profile }: Session): Own {
    const own = this.#byPrincipal.get(profile.principal) ?? { calls: new Map<string, Kept>(), bytes: 0 };
    this.#byPrincipal.set(profile.principal, own);
    return own;
  }

  /** No two are the same, which also pages the entries. */
  #nextTime(): number {
    return (this.#lastTime = Math.max(Date.now(), this.#lastTime + 0.01));
  }

  /** Files that came together have one entry, as they have one checkpoint. The uploader sees those that failed. */
  #addUpload(call: Call): void {
    const [{ opened }, placed] = [call, call.upload?.placed];
    if (!placed || opened?.name === undefined) return;
    const { calls } = this.#own(opened);
    const kept = calls.get(placed.ref) ?? { session: opened.name, created: opened.created, time: this.#nextTime() };
    calls.set(placed.ref, kept);
    const changes = kept.ended?.entry.changes ?? {
      created: [],
      modified: [],
      deleted: [],
      counts: { created: 0, modified: 0, deleted: 0 },
    };
    const kind = placed.replaced ? 'modified' : 'created';
    const path = this.#masksOf(call.caller.profile).mask(placed.path);
    if (!changes.created.includes(path) && changes.counts[kind]++ < 100) changes[kind].push(path);
    const { tool, caller } = call;
    const entry = { id: placed.ref, time: kept.time, tool, via: caller.via, status: 'ok', undoable: true, changes };
    this.#keep(call, kept, entry, []);
  }

  #end(call: Call, outcome: Outcome, pictures: Picture[]): void {
    const kept = this.#byPrincipal.get(call.opened?.profile.principal ?? '')?.calls.get(call.id);
    if (!kept) return;
    const entry = entryOf(call, kept.time, outcome, this.#masksOf(call.caller.profile));
    this.#keep(call, kept, { ...entry, pictures: pictures.length }, pictures);
  }

  #keep(call: Call, kept: Kept, entry: TimelineEntry, pictures: Picture[]): void {
    if (!call.opened) return;
    const own = this.#own(call.opened);
    storiesOf(call.opened).end(call, storyOf(call, entry, this.#masksOf(call.caller.profile)));
    if (entry.undoable) call.opened.noteWork(lineAbout(entry, this.#keepsCode));
    kept.created = call.opened.created;
    const bytes = pictures.reduce((sum, { data }) => sum + data.length, 400 + JSON.stringify(entry).length);
    const added = bytes - (kept.ended?.bytes ?? 0);
    Object.assign(kept, { call: undefined, ended: { at: Date.now(), entry, pictures, bytes } });
    own.bytes += added;
    this.#bytes += added;
    if (call.opened.deleted) this.#drop(own, ({ session }) => session === kept.session, 0);
    while (this.#bytes > BUDGET_BYTES) {
      const largest = [...this.#byPrincipal.values()].reduce((a, b) => (a.bytes >= b.bytes ? a : b));
      this.#drop(largest, () => true, largest.bytes * 0.9);
    }
  }

  /** The oldest first, until `down` bytes are left. */
  #drop(own: Own, may: (kept: Kept) => boolean, down: number): void {
    for (const [id, kept] of own.calls) {
      if (own.bytes <= down) return;
      if (!kept.ended || !may(kept)) continue;
      own.calls.delete(id);
      own.bytes -= kept.ended.bytes;
      this.#bytes -= kept.ended.bytes;
    }
  }
}
