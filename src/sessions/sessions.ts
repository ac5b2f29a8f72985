import { messageOf, PymcpError } from '../base/errors.ts';
import { DAY_MS } from '../base/stored.ts';
import { KeyedMutex } from '../base/keyed-mutex.ts';
import { ignore, once } from '../base/waiting.ts';
import type { PackageRules } from '../policy/package-rules.ts';
import { DEFAULT_ENVIRONMENT, imageOf } from '../policy/environments.ts';
import { LOCAL, type Profile, profileFor } from '../policy/profile.ts';
import { grantsOf } from '../policy/schema.ts';
import type { Backend } from '../sandbox/backend.ts';
import { type IndexedJob, type Registry, sessionKey, type SessionRecord } from '../sandbox/registry.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { describeExposed } from '../shares/exposure.ts';
import type { Log } from '../telemetry/log.ts';
import { Capacity } from './capacity.ts';
import { type ConnectionsContext, serveConnections } from './connections.ts';
import { FolderRegistry } from './folder-registry.ts';
import type { Yielding } from './giving-way.ts';
import { Launcher, shapeOf } from './launcher.ts';
import { Pool } from './pool.ts';
import { Session, type SessionHost } from './session.ts';
import { Sweep } from './sweep.ts';
import { Tombstones } from './tombstones.ts';
import { cutOff, Volumes } from './volumes.ts';

export interface SessionsContext extends ConnectionsContext {
  server: string;
  backend: Backend;
  rules: PackageRules;
  log: Log;
}

export interface SessionSummary {
  owner: string;
  name: string;
  state: 'busy' | 'idle' | 'stopped' | 'held';
  environment: string;
  last_used: string;
  expires: string;
}

export interface OpenOptions {
  environment?: string;
  mustExist?: boolean;
  mustBeNew?: boolean;
  /** A server that holds the session only for a person gives way to it. */
  forAgent?: boolean;
  /** The caller wrote the name, and may have mistyped it. */
  isTyped?: boolean;
  /** The profile is what the owner may do now. A session that has another is stopped, and opened anew with this. */
  current?: boolean;
}

const SWEEP_MS = 600_000;

/** Every session that this server holds, and the way to those that it does not. */
export class Sessions {
  readonly launcher: Launcher;
  readonly pool: Pool;
  readonly capacity: Capacity;
  readonly tombstones: Tombstones;
  readonly #context: SessionsContext;
  readonly #registry: Registry;
  readonly #volumes: Volumes;
  readonly #sweep: Sweep;
  readonly #host: SessionHost;
  readonly #leased = new Map<string, Session>();
  readonly #ephemeral = new Set<Session>();
  /** One change at a time for each name: leasing it, stopping it, deleting it. */
  readonly #changing = new KeyedMutex();
  readonly #background = new Set<Promise<unknown>>();
  /** The names that the index had at the last recovery. If one goes missing, the index is in doubt again. */
  #known = new Map<string, string>();
  #recovered = once(() => this.#recover());
  #sweepTimer: NodeJS.Timeout | undefined;
  #closed: PymcpError | undefined;

  constructor(context: SessionsContext) {
    const { settings, backend, log } = context;
    const { pool_size: size, preload, max, idle_secs, retention_days } = settings.sessions;
    this.#context = context;
    this.#registry = backend.registry ?? new FolderRegistry(settings.stateDir, context.server);
    this.capacity = new Capacity(settings.sessions);
    this.launcher = new Launcher(settings, backend, this.#registry, context.rules);
    this.pool = new Pool(this.launcher, {
      shape: shapeOf(profileFor(settings, settings.multiTenant ? '*' : LOCAL), settings.image),
      size,
      preload,
      room: () => max - this.capacity.size,
      isBusy: () => this.busy,
    });
    this.#volumes = new Volumes(this.launcher, this.#registry, this.pool, settings.sessions);
    this.tombstones = new Tombstones(settings.stateDir);
    this.#sweep = new Sweep({
      tombstones: this.tombstones,
      launcher: this.launcher,
      registry: this.#registry,
      log,
      events: context.events,
      retentionDays: retention_days,
    });
    this.#host = {
      capacity: this.capacity,
      idleMs: idle_secs * 1000,
      start: (session) => this.#start(session),
      touch: (session, sandbox) => this.#volumes.touch(session, sandbox),
      noteJob: async (session, job) => {
        if (this.#leased.get(keyOf(session)) === session)
          await this.#volumes.noteJob(session, job).catch((error: unknown) => this.#report(error));
      },
      onIdle: (session) => this.#onIdle(session),
      onExpired: (session) => {
        // So that another server, such as a second client's, can take it.
        session.released = true;
        this.#inBackground(this.stop(session));
      },
    };
  }

  /** Fills the pool and begins the sweeps. Nothing is started before this. */
  warm(): void {
    if (this.#sweepTimer || this.#closed) return;
    const every = Math.max(1000, Math.min(SWEEP_MS, this.#context.settings.sessions.retention_days * DAY_MS));
    this.#sweepTimer = setInterval(() => this.#inBackground(this.#sweepAll(true)), every).unref();
    this.pool.fill();
    this.#inBackground(this.#sweepAll(false));
    void this.#warnOfExposure();
  }

  /** The named session, made if it is new. */
  async open(profile: Profile, name: string, options: OpenOptions = {}): Promise<Session> {
    if (this.#closed) throw this.#closed;
    const key = sessionKey(profile.principal, name);
    const earlier = this.#leased.get(key);
    if (options.current && earlier && earlier.profile.groups.join('\n') !== profile.groups.join('\n'))
      await this.stop(earlier);
    const leased = (): Session | undefined => {
      if (options.mustBeNew && (this.#leased.has(key) || this.#registry.read(key))) throw nameTaken(name);
      return this.#leased.get(key);
    };
    const ready = this.#changing.has(key) ? undefined : leased();
    const session = ready ?? (await this.#changing.run(key, () => leased() ?? this.#acquire(profile, name, options)));
    if (options.environment !== undefined && options.environment !== session.environment) {
      imageOf(this.#context.settings, options.environment);
      throw new PymcpError(
        'environment_mismatch',
        `The session ${name} was made in the environment "${session.environment}", and stays in it.`,
      );
    }
    return session;
  }

  /** It is removed, with its volume, when its last user lets go. */
  ephemeral(profile: Profile, environment = DEFAULT_ENVIRONMENT): Session {
    if (this.#closed) throw this.#closed;
    imageOf(this.#context.settings, environment);
    const session = new Session(this.#host, profile, undefined, environment);
    this.#ephemeral.add(session);
    return session;
  }

  /** For a look that is not to count as use. */
  liveSandbox(owner: string, name: string): Sandbox | undefined {
    return this.#leased.get(sessionKey(owner, name))?.live;
  }

  /** Those that have a sandbox here. Without an owner, everyone's. */
  running(owner?: string): { summary: Promise<SessionSummary>; sandbox: Sandbox; limits: Profile['limits'] }[] {
    return [...this.#leased].flatMap(([key, session]) => {
      const [record, { live: sandbox, profile }] = [this.#volumes.recordOf(session), session];
      if (!record || !sandbox || (owner ?? record.owner) !== record.owner) return [];
      return {
        summary: this.#summary(key, { ...record, last_used: session.lastUsed }),
        sandbox,
        limits: profile.limits,
      };
    });
  }

  /** The other server that holds the session, if one does. */
  holderOf(owner: string, name: string): Promise<string | undefined> {
    return this.#registry.holderOf(sessionKey(owner, name));
  }

  /** When the session that now has the name was made. */
  createdAt(owner: string, name: string): number | undefined {
    const key = sessionKey(owner, name);
    return (this.#leased.get(key) ?? this.#registry.read(key))?.created;
  }

  /** Those that the index has. */
  async jobsOf(owner: string): Promise<(IndexedJob & { session: string })[]> {
    const own = this.#registry.all().filter((record) => record.owner === owner && record.jobs);
    const listed = own.map(async ({ name, jobs = [] }) => {
      const isHeld = jobs.some(({ status }) => status === 'running') && (await this.holderOf(owner, name));
      return jobs.map((job) => ({ ...(isHeld ? job : cutOff(job)), session: name }));
    });
    return (await Promise.all(listed)).flat();
  }

  /** To another server's agent. What a person is only reading is broken off. */
  async giveWay(owner: string, name: string): Promise<Yielding> {
    const key = sessionKey(owner, name);
    const session = this.#leased.get(key);
    if (session?.hasAgent) return 'has_agent';
    if (this.#changing.has(key) || session?.isOnlyRead === false) return 'busy';
    if (session) {
      session.released = true;
      await this.stop(session);
    }
    return 'released';
  }

  get stores(): { launcher: Launcher; registry: Registry } {
    return { launcher: this.launcher, registry: this.#registry };
  }

  /** Keeps the session as it is, running or not, without that counting as use. Its calls wait meanwhile. */
  holding(owner: string, name: string, work: (live: Sandbox | undefined) => Promise<void>): Promise<void> {
    const key = sessionKey(owner, name);
    return this.#changing.run(key, async () => {
      const session = this.#leased.get(key);
      if (session) return session.holding(work);
      if (!(await this.#registry.lease(key)))
        throw new PymcpError('session_held', `Another pymcp server holds the session ${name}.`);
      await work(undefined).finally(() => this.#registry.release(key));
    });
  }

  /** Most recently used first. Without an owner, everyone's. */
  async list(owner?: string): Promise<SessionSummary[]> {
    await this.#recovered().catch(ignore);
    const records = new Map(this.#registry.all().map((record) => [sessionKey(record.owner, record.name), record]));
    for (const [key, session] of this.#leased) {
      const record = this.#volumes.recordOf(session);
      if (record) records.set(key, { ...record, last_used: session.lastUsed });
    }
    const wanted = [...records].filter(([, record]) => owner === undefined || record.owner === owner);
    return Promise.all(
      wanted.sort(([, a], [, b]) => b.last_used - a.last_used).map(([key, record]) => this.#summary(key, record)),
    );
  }

  /** Ends its container and its jobs, and lets another server take it. With `remove`, its volume goes too. */
  stop(session: Session, options: { remove?: boolean; tombstone?: string } = {}): Promise<void> {
    const key = keyOf(session);
    return this.#changing.run(key, async () => {
      if (this.#leased.get(key) !== session) {
        if (!options.remove || !this.#volumes.recordOf(session)) return;
        const message = `The session ${session.name} was stopped meanwhile. Nothing was deleted.`;
        throw new PymcpError('session_busy', message, 'Call again.');
      }
      try {
        session.deleted = options.remove ?? false;
        await session.close(
          new PymcpError('sandbox_lost', `The session ${session.name} was ${options.remove ? 'deleted' : 'stopped'}.`),
        );
        if (options.remove) {
          await this.#volumes.remove(session);
          this.#known.delete(key);
          if (options.tombstone) this.tombstones.leave(key, options.tombstone);
        }
      } finally {
        this.#release(key);
      }
    });
  }

  get busy(): boolean {
    return [...this.#leased.values(), ...this.#ephemeral].some((session) => session.idleSince === undefined);
  }

  async close(): Promise<void> {
    const reason = new PymcpError('shutting_down', 'The server is shutting down.');
    this.#closed = reason;
    clearInterval(this.#sweepTimer);
    this.launcher.hiddenSecrets.close();
    const named = [...this.#leased].map(([key, session]) => session.close(reason).finally(() => this.#release(key)));
    await Promise.allSettled([
      ...named,
      ...[...this.#ephemeral].map((session) => this.#dispose(session)),
      this.pool.close(),
    ]);
    await Promise.allSettled(this.#background);
    await this.#context.backend.close?.();
  }

  async #warnOfExposure(): Promise<void> {
    const { settings, log } = this.#context;
    const shares = new Set([settings, ...grantsOf(settings)].flatMap((each) => each.shares ?? []));
    const exposed = settings.hide_secrets ? undefined : await describeExposed([...shares], settings.privatePaths);
    if (exposed) log.warn(`${exposed} Hiding is turned off, by \`--no-hide-secrets\` or \`hide_secrets\`.`);
  }

  async #acquire(profile: Profile, name: string, options: OpenOptions): Promise<Session> {
    const key = sessionKey(profile.principal, name);
    if (!this.#registry.read(key)) {
      if (this.#known.has(key)) this.#recovered = once(() => this.#recover());
      await this.#recovered();
    }
    const fromPerson = async (): Promise<boolean> =>
      (await import('./giving-way.ts')).leaseForAgent(this.#registry, this.#context.settings.stateDir, {
        owner: profile.principal,
        name,
      });
    if (!(await this.#registry.lease(key)) && !(options.forAgent && (await fromPerson())))
      throw new PymcpError('session_held', `Another pymcp server holds the session ${name}.`);
    try {
      const record = this.#registry.read(key);
      if (record && options.mustBeNew) throw nameTaken(name);
      const gone = this.tombstones.read(key);
      const near = record || gone || !options.isTyped ? undefined : await this.#nameNear(profile.principal, name);
      if (!record) this.#admitNew(profile, name, options, gone ?? (near && `Did you mean "${near}"?`));
      const session = new Session(
        this.#host,
        profile,
        name,
        record?.environment ?? options.environment ?? DEFAULT_ENVIRONMENT,
      );
      if (near) session.notify(`There was no session "${name}", so this is a new, empty one. Did you mean "${near}"?`);
      if (gone && !options.mustBeNew)
        void session.inbox.add({ notes: [record ? gone : `${gone} A new, empty one took its name.`] });
      if (record) this.#volumes.attach(session, record);
      session.hasAgent = options.forAgent ?? false;
      this.#leased.set(key, session);
      this.#known.set(key, profile.principal);
      return session;
    } catch (error) {
      this.#registry.release(key);
      throw error;
    }
  }

  async #nameNear(principal: string, name: string): Promise<string | undefined> {
    const own = this.#registry.all().flatMap((record) => (record.owner === principal ? record.name : []));
    return (await import('./near-name.ts')).nearName(
      name,
      [...own, 'new'].filter((each) => each !== name),
    );
  }

  #admitNew(profile: Profile, name: string, options: OpenOptions, hint: string | undefined): void {
    if (options.mustExist)
      throw new PymcpError('unknown_session', `There is no session "${name}".${hint ? ` ${hint}` : ''}`);
    imageOf(this.#context.settings, options.environment ?? DEFAULT_ENVIRONMENT);
    if (profile.maxSessions === Infinity) return;
    if ([...this.#known.values()].filter((owner) => owner === profile.principal).length >= profile.maxSessions) {
      throw new PymcpError(
        'quota_exceeded',
        `This caller already has ${profile.maxSessions} sessions, which is its limit.`,
      );
    }
  }

  async #start(session: Session): ReturnType<SessionHost['start']> {
    const shape = shapeOf(session.profile, imageOf(this.#context.settings, session.environment));
    const started = await this.#volumes.start(session, shape);
    await serveConnections(started.sandbox, session, this.#context).catch(async (error: unknown) => {
      await started.sandbox.close();
      throw error;
    });
    if (session.name !== undefined) this.tombstones.remove(keyOf(session));
    return started;
  }

  #onIdle(session: Session): void {
    if (session.name === undefined) return this.#inBackground(this.#dispose(session));
    this.capacity.wake();
    // A session whose sandbox never started was never made.
    if (!this.#volumes.recordOf(session)) this.#inBackground(this.stop(session, { remove: true }));
  }

  async #dispose(session: Session): Promise<void> {
    await session.close(new PymcpError('sandbox_lost', 'The ephemeral run has ended.'));
    await this.#volumes.remove(session).finally(() => this.#ephemeral.delete(session));
  }

  #release(key: string): void {
    this.#leased.delete(key);
    this.#registry.release(key);
  }

  async #summary(key: string, record: SessionRecord): Promise<SessionSummary> {
    const { owner, name, environment, last_used } = record;
    const session = this.#leased.get(key);
    const elsewhere = !session && (await this.#registry.holderOf(key));
    const state = elsewhere ? 'held' : !session?.live ? 'stopped' : session.idleSince === undefined ? 'busy' : 'idle';
    const expires = new Date(this.#sweep.expiryOf(record)).toISOString();
    return { owner, name, state, environment, last_used: new Date(last_used).toISOString(), expires };
  }

  async #recover(): Promise<void> {
    const abandoned = await this.#sweep.recover();
    const stored = this.#registry.all().map(({ owner, name }): [string, string] => [sessionKey(owner, name), owner]);
    this.#known = new Map([
      ...stored,
      ...[...this.#leased].map(([key, { profile }]): [string, string] => [key, profile.principal]),
    ]);
    const clear = async (): Promise<void> => {
      for (const volume of abandoned) if (!this.#closed) await this.#sweep.examine(volume);
    };
    this.#inBackground(clear());
  }

  async #sweepAll(again: boolean): Promise<void> {
    await (again ? this.#recover() : this.#recovered());
    await this.launcher.tidy();
    this.tombstones.removeOld();
    for (const record of this.#registry.all().filter((each) => this.#sweep.isDue(each))) {
      const key = sessionKey(record.owner, record.name);
      await this.#changing
        .run(key, async () => {
          const session = this.#leased.get(key);
          if (this.#closed || (session && (session.live || session.idleSince === undefined))) return;
          if (!session && !(await this.#registry.lease(key))) return;
          try {
            await session?.close(new PymcpError('sandbox_lost', `The session ${record.name} has expired.`));
            await this.#sweep.expire(record);
          } finally {
            this.#release(key);
          }
        })
        .catch((error: unknown) => this.#report(error));
    }
    if (again) this.pool.fill();
  }

  #inBackground(work: Promise<unknown>): void {
    const watched = work.catch((error: unknown) => this.#report(error)).finally(() => this.#background.delete(watched));
    this.#background.add(watched);
  }

  #report(error: unknown): void {
    this.#context.log.warn('Clean-up failed, and will be tried again.', { reason: messageOf(error) });
  }
}

function keyOf({ profile, name }: Session): string {
  return sessionKey(profile.principal, name ?? '');
}

function nameTaken(name: string): PymcpError {
  return new PymcpError(
    'already_exists',
    `There is a session "${name}" already.`,
    'Choose another name, or leave it out.',
  );
}
