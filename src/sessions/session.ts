import type { PymcpError } from '../base/errors.ts';
import { ignore, within } from '../base/waiting.ts';
import type { Profile } from '../policy/profile.ts';
import type { IndexedJob, OpenedHost } from '../sandbox/registry.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { withOpened } from '../gateway/requestable.ts';
import type { Capacity, Occupant } from './capacity.ts';
import { Inbox } from './inbox.ts';
import { Reach } from './reach.ts';

/** What a session needs from those who manage it. */
export interface SessionHost {
  capacity: Capacity;
  idleMs: number;
  /** Starts a sandbox on the session's volume. `resumed` says that the volume had been used before. */
  start(session: Session): Promise<{ sandbox: Sandbox; resumed: boolean }>;
  /** Notes the time of last use, in the record and on the volume. */
  touch(session: Session, sandbox: Sandbox | undefined): Promise<void>;
  noteJob(session: Session, job: IndexedJob): Promise<void>;
  /** Has the index written, for other servers to read the session's summary. */
  index(session: Session): void;
  /** Called when the last user has let go. */
  onIdle(session: Session): void;
  /** Called when it has gone unused for `idleMs`. */
  onExpired(session: Session): void;
}

const TOUCH_MS = 60_000;
const INDEX_MS = 5000;
const MAX_NOTICES = 10;
export const RESTARTED = 'The sandbox was restarted.';
// The wait for the last save, and more for each MB of memory. If it is cut short, the next result names the calls it lacks.
const [LAST_SAVE_MS, SAVE_MS_PER_MB] = [20_000, 20];
// The guest interrupts a job, and kills it 2 s later.
const JOBS_END_MS = 3000;

/** A name, a volume, and a sandbox for as long as it is in use or not long idle. */
export class Session implements Occupant {
  /** Its owner's, under the present policy. */
  profile: Profile;
  /** Undefined for an ephemeral run. */
  readonly name: string | undefined;
  readonly environment: string;
  readonly reach = new Reach();
  readonly inbox = new Inbox();
  /** It tells this session from an earlier one of its name. */
  created = Date.now();
  lastUsed = Date.now();
  /** A line about its latest work. */
  summary: string | undefined;
  /** Those that a person has opened for it. */
  openedHosts: OpenedHost[] = [];
  /** This server no longer holds it, and the next call opens it again. */
  released = false;
  deleted = false;
  /** An agent or a program has used it here, and not only a person by the console or the command line. */
  hasAgent = false;
  readonly #host: SessionHost;
  #notices: string[] = [];
  #sandbox: Sandbox | undefined;
  #starting: Promise<Sandbox> | undefined;
  #stopping: Promise<void> | undefined;
  #held: Promise<void> | undefined;
  #users = 0;
  #readers = 0;
  #touched = Date.now();
  #idleTimer: NodeJS.Timeout | undefined;
  #indexTimer: NodeJS.Timeout | undefined;
  #closedBy: PymcpError | undefined;
  #lossIsReported = false;
  #restarted = false;
  readonly #closeListeners: (() => unknown)[] = [];
  readonly #stopListeners: ((sandbox: Sandbox) => void)[] = [];

  constructor(host: SessionHost, profile: Profile, name: string | undefined, environment: string) {
    this.#host = host;
    this.profile = profile;
    this.name = name;
    this.environment = environment;
  }

  get live(): Sandbox | undefined {
    return this.#sandbox?.lost ? undefined : this.#sandbox;
  }

  /** The profile with its opened hosts. An ephemeral run cannot ask for any. */
  get access(): Profile {
    return this.name === undefined ? { ...this.profile, mayRequest: [] } : withOpened(this.profile, this.openedHosts);
  }

  get idleSince(): number | undefined {
    return this.#users === 0 && !this.#held ? this.lastUsed : undefined;
  }

  /** Nothing is going on that would be harmed by a stop. */
  get isOnlyRead(): boolean {
    return this.#users === this.#readers && !this.#held;
  }

  /** Keeps the session from being idle until the result is called. */
  retain(onlyReads = false): () => void {
    this.#users++;
    this.#readers += Number(onlyReads);
    return () => {
      this.#readers -= Number(onlyReads);
      this.lastUsed = Date.now();
      if (--this.#users > 0) return;
      if (!this.#closedBy)
        this.#idleTimer =
          this.#idleTimer?.refresh() ?? setTimeout(() => this.#onIdleTimer(), this.#host.idleMs).unref();
      if (!this.#closedBy && this.lastUsed - this.#touched > TOUCH_MS) void this.#touch();
      this.#host.onIdle(this);
    };
  }

  /** The running sandbox, started if need be. The caller has retained the session. */
  sandbox(): Promise<Sandbox> {
    if (this.#closedBy) return Promise.reject(this.#closedBy);
    if (this.live) return Promise.resolve(this.live);
    this.#starting ??= this.#start().finally(() => {
      this.#starting = undefined;
    });
    return this.#starting;
  }

  /** Meanwhile its sandbox is not evicted, and if it has none, none is started. */
  async holding(work: (live: Sandbox | undefined) => Promise<void>): Promise<void> {
    await Promise.allSettled([this.#starting, this.#stopping]);
    this.#held = work(this.live).finally(() => {
      this.#held = undefined;
      this.#host.capacity.wake();
    });
    await this.#held;
  }

  /** For the next result of this session. */
  notify(notice: string): void {
    if (!this.#notices.includes(notice) && this.#notices.length < MAX_NOTICES) this.#notices.push(notice);
  }

  /** What it says stopped being true before anyone read it. */
  withdraw(notice: string): void {
    this.#notices = this.#notices.filter((each) => each !== notice);
  }

  takeNotices(): string[] {
    return this.#notices.length > 0 ? this.#notices.splice(0) : [];
  }

  /** Whether its sandbox was restarted since this was last asked. */
  takeRestart(): boolean {
    const restarted = this.#restarted;
    this.#restarted = false;
    return restarted;
  }

  /** The sandbox runs on for a moment, while what the listener returns is pending. */
  onClose(listener: () => unknown): void {
    this.#closeListeners.push(listener);
  }

  /** For last words to a sandbox whose volume stays. */
  onStop(listener: (sandbox: Sandbox) => void): void {
    this.#stopListeners.push(listener);
  }

  noteJob(job: IndexedJob): Promise<void> {
    return this.#host.noteJob(this, job);
  }

  noteWork(summary: string): void {
    this.summary = summary;
    this.#indexTimer ??= setTimeout(() => {
      this.#indexTimer = undefined;
      if (!this.#closedBy) this.#host.index(this);
    }, INDEX_MS).unref();
  }

  /** A result has told of this sandbox's end, so the next need not. */
  markLossReported(sandbox: Sandbox): void {
    if (!this.live || this.live === sandbox) this.#lossIsReported = true;
  }

  evict(): Promise<void> {
    return this.#stop().catch(ignore);
  }

  /** Stops its work and its sandbox for good. Later calls on this object fail with `reason`. */
  async close(reason: PymcpError): Promise<void> {
    this.#closedBy ??= reason;
    clearTimeout(this.#idleTimer);
    clearTimeout(this.#indexTimer);
    const ending = Promise.all(this.#closeListeners.map((listener) => listener()));
    if (this.#lasts && this.live) await within(JOBS_END_MS, ending);
    await this.#starting?.catch(ignore);
    await this.#stop();
  }

  get #lasts(): boolean {
    return this.name !== undefined && !this.deleted;
  }

  async #start(): Promise<Sandbox> {
    await this.#held?.catch(ignore);
    await this.#stop().catch(ignore);
    await this.#host.capacity.admit(this);
    try {
      if (this.#closedBy) throw this.#closedBy;
      const { sandbox, resumed } = await this.#host.start(this);
      if (resumed && !this.#lossIsReported) {
        this.notify(`${RESTARTED} ${whatRemains(sandbox)}`);
        this.#restarted = true;
      }
      this.#lossIsReported = false;
      this.#sandbox = sandbox;
      this.inbox.open(sandbox, resumed);
      void sandbox.ended.then(() => (this.#sandbox === sandbox ? this.#stop() : undefined)).catch(ignore);
      return sandbox;
    } catch (error) {
      this.#host.capacity.release(this);
      throw error;
    }
  }

  async #stop(): Promise<void> {
    const sandbox = this.#sandbox;
    this.#sandbox = undefined;
    if (sandbox) {
      this.#stopping = Promise.all([this.#touch(sandbox), this.#save(sandbox)])
        .then(() => sandbox.close())
        .finally(() => this.#host.capacity.release(this));
    }
    await this.#stopping;
  }

  async #save(sandbox: Sandbox): Promise<void> {
    if (sandbox.lost || !this.#lasts) return;
    for (const listener of this.#stopListeners) listener(sandbox);
    const patience = LAST_SAVE_MS + SAVE_MS_PER_MB * this.profile.limits.memory_mb;
    await within(patience, sandbox.request('save_variables', {}).catch(ignore));
  }

  #onIdleTimer(): void {
    if (this.#users === 0) this.#host.onExpired(this);
  }

  #touch(sandbox = this.live): Promise<void> {
    this.#touched = Date.now();
    return this.#host.touch(this, sandbox).catch(ignore);
  }
}

/** After its interpreter has gone. */
export function whatRemains({ hello }: Sandbox): string {
  return hello.saves_variables
    ? 'Files are kept, and an inline run gets the variables as last saved.'
    : 'Variables are gone; files are kept.';
}
