import { PymcpError } from '../base/errors.ts';
import { DEFAULT_ENVIRONMENT, imageOf } from '../policy/environments.ts';
import type { Profile } from '../policy/profile.ts';
import type { Profiles } from '../policy/profiles.ts';
import { type Registry, sessionKey } from '../sandbox/registry.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Capacity } from './capacity.ts';
import { type ConnectionsContext, serveConnections } from './connections.ts';
import { Following } from './following.ts';
import type { Yielding } from './giving-way.ts';
import type { Housekeeping } from './housekeeping.ts';
import { fixedFor } from './fixed.ts';
import type { OpenedHosts } from './opened-hosts.ts';
import { keyOf, type Leases } from './leases.ts';
import { Session, type SessionHost } from './session.ts';
import type { Tombstones } from './tombstones.ts';
import type { Volumes } from './volumes.ts';

interface Context extends ConnectionsContext {
  profiles: Profiles;
  openedHosts: OpenedHosts;
  registry: Registry;
  leases: Leases;
  capacity: Capacity;
  volumes: Volumes;
  tombstones: Tombstones;
  housekeeping: Housekeeping;
}

export interface OpenOptions {
  environment?: string;
  mustExist?: boolean;
  mustBeNew?: boolean;
  /** A server that has the lease of the session only for a person gives way to it. */
  forAgent?: boolean;
  /** The caller wrote the name, and may have mistyped it. */
  isTyped?: boolean;
  /** The profile has the owner's present groups, which a session that is open takes over. */
  current?: boolean;
}

const GAP_MS = 50;

/** Opens, stops and deletes sessions. */
export class Sessions {
  readonly #context: Context;
  readonly #host: SessionHost;
  readonly #following: Following;
  readonly #ephemeral = new Set<Session>();
  #closed: PymcpError | undefined;

  constructor(context: Context) {
    const { settings, capacity, leases, volumes, housekeeping } = context;
    this.#context = context;
    this.#following = new Following(settings, context.openedHosts, (session, reason) =>
      session.name === undefined ? session.close(reason) : this.stop(session),
    );
    this.#host = {
      capacity,
      idleMs: settings.sessions.idle_secs * 1000,
      start: (session) => this.#start(session),
      touch: (session, sandbox) => volumes.touch(session, sandbox),
      noteJob: async (session, job) => {
        if (leases.get(keyOf(session)) === session) await volumes.noteJob(session, job).catch(housekeeping.report);
      },
      index: (session) => housekeeping.inBackground(volumes.touch(session, undefined)),
      onIdle: (session) => this.#onIdle(session),
      onExpired: (session) => {
        // So that another server, such as a second client's, can take it.
        session.released = true;
        housekeeping.inBackground(this.stop(session));
      },
    };
  }

  /** The named session, made if it is new. */
  async open(profile: Profile, name: string, options: OpenOptions = {}): Promise<Session> {
    const { settings, registry, leases, profiles } = this.#context;
    if (this.#closed) throw this.#closed;
    const key = sessionKey(profile.principal, name);
    const earlier = leases.get(key);
    if (options.current && earlier && earlier.profile !== profiles.latest(profile))
      await this.#following.follow(earlier, profiles.latest(profile));
    const leased = (): Session | undefined => {
      if (options.mustBeNew && (leases.has(key) || registry.read(key))) throw nameTaken(name);
      return leases.get(key);
    };
    const ready = leases.changing.has(key) ? undefined : leased();
    const session = ready ?? (await leases.changing.run(key, () => leased() ?? this.#acquire(profile, name, options)));
    if (options.environment !== undefined && options.environment !== session.environment) {
      imageOf(settings, options.environment);
      throw new PymcpError(
        'environment_mismatch',
        `The session ${name} was made in the environment "${session.environment}", and stays in it.`,
      );
    }
    if (options.forAgent) await this.#following.renew(session);
    return session;
  }

  /** It is removed, with its volume, when its last user lets go. */
  ephemeral(profile: Profile, environment = DEFAULT_ENVIRONMENT): Session {
    if (this.#closed) throw this.#closed;
    imageOf(this.#context.settings, environment);
    const session = new Session(this.#host, this.#context.profiles.latest(profile), undefined, environment);
    this.#ephemeral.add(session);
    return session;
  }

  followPolicy(): void {
    const { leases, profiles, housekeeping } = this.#context;
    for (const session of [...leases.values(), ...this.#ephemeral])
      housekeeping.inBackground(this.#following.follow(session, profiles.latest(session.profile)));
  }

  /** To another server's agent. What a person is only reading is broken off. */
  async giveWay(owner: string, name: string): Promise<Yielding> {
    const { leases } = this.#context;
    const key = sessionKey(owner, name);
    const session = leases.get(key);
    if (session?.hasAgent) return 'has_agent';
    if (leases.changing.has(key) || session?.isOnlyRead === false) return 'busy';
    if (session) {
      session.released = true;
      await this.stop(session);
    }
    return 'released';
  }

  /** Keeps the session as it is, running or not, without that counting as use. Its calls wait meanwhile. */
  holding(owner: string, name: string, work: (live: Sandbox | undefined) => Promise<void>): Promise<void> {
    const { registry, leases } = this.#context;
    const key = sessionKey(owner, name);
    return leases.changing.run(key, async () => {
      const session = leases.get(key);
      if (session) return session.holding(work);
      if (!(await registry.lease(key)))
        throw new PymcpError('session_held', `Another pymcp server holds the session ${name}.`);
      await work(undefined).finally(() => registry.release(key));
    });
  }

  /** Ends its container and its jobs, and lets another server take it. With `remove`, its volume goes too. */
  stop(session: Session, options: { remove?: boolean; tombstone?: string } = {}): Promise<void> {
    const { leases, volumes, tombstones, housekeeping, openedHosts } = this.#context;
    const key = keyOf(session);
    return leases.changing.run(key, async () => {
      if (leases.get(key) !== session) {
        if (!options.remove || !volumes.recordOf(session)) return;
        const message = `The session ${session.name} was stopped meanwhile. Nothing was deleted.`;
        throw new PymcpError('session_busy', message, 'Call again.');
      }
      try {
        session.deleted = options.remove ?? false;
        await session.close(
          new PymcpError('sandbox_lost', `The session ${session.name} was ${options.remove ? 'deleted' : 'stopped'}.`),
        );
        if (options.remove) {
          await openedHosts.close(session, () => ({ outcome: 'ended' }));
          await volumes.remove(session);
          housekeeping.known.delete(key);
          if (options.tombstone) tombstones.leave(key, options.tombstone);
        }
      } finally {
        openedHosts.forget(session);
        leases.release(key);
      }
    });
  }

  /** The gaps between calls that come back to back count too. */
  get busy(): boolean {
    const [all, lately] = [[...this.#context.leases.values(), ...this.#ephemeral], Date.now() - GAP_MS];
    return all.some(({ idleSince = Infinity }) => idleSince > lately);
  }

  async close(): Promise<void> {
    const { leases } = this.#context;
    const reason = new PymcpError('shutting_down', 'The server is shutting down.');
    this.#closed = reason;
    const named = [...leases].map(([key, session]) => session.close(reason).finally(() => leases.release(key)));
    await Promise.allSettled([...named, ...[...this.#ephemeral].map((session) => this.#dispose(session))]);
  }

  async #acquire(profile: Profile, name: string, options: OpenOptions): Promise<Session> {
    const { settings, registry, leases, volumes, tombstones, housekeeping, profiles, openedHosts } = this.#context;
    const key = sessionKey(profile.principal, name);
    if (!registry.read(key)) await housekeeping.recoverMissing(key);
    const fromPerson = async (): Promise<boolean> =>
      (await import('./giving-way.ts')).leaseForAgent(registry, settings.stateDir, {
        owner: profile.principal,
        name,
      });
    if (!(await registry.lease(key)) && !(options.forAgent && (await fromPerson())))
      throw new PymcpError('session_held', `Another pymcp server holds the session ${name}.`);
    try {
      const record = registry.read(key);
      if (record && options.mustBeNew) throw nameTaken(name);
      const gone = tombstones.read(key);
      const near = record || gone || !options.isTyped ? undefined : await this.#nameNear(profile.principal, name);
      if (!record) this.#admitNew(profile, name, options, gone ?? (near && `Did you mean "${near}"?`));
      const session = new Session(
        this.#host,
        profiles.latest(profile),
        name,
        record?.environment ?? options.environment ?? DEFAULT_ENVIRONMENT,
      );
      if (near) session.notify(`There was no session "${name}", so this is a new, empty one. Did you mean "${near}"?`);
      if (gone && !options.mustBeNew)
        void session.inbox.add({ notes: [record ? gone : `${gone} A new, empty one took its name.`] });
      if (record) volumes.attach(session, record);
      session.hasAgent = options.forAgent ?? false;
      leases.set(key, session);
      housekeeping.known.set(key, profile.principal);
      await openedHosts.review(session);
      return session;
    } catch (error) {
      registry.release(key);
      throw error;
    }
  }

  async #nameNear(principal: string, name: string): Promise<string | undefined> {
    const own = this.#context.registry.all().flatMap((record) => (record.owner === principal ? record.name : []));
    return (await import('./near-name.ts')).nearName(
      name,
      [...own, 'new'].filter((each) => each !== name),
    );
  }

  #admitNew(profile: Profile, name: string, options: OpenOptions, hint: string | undefined): void {
    const { settings, registry, housekeeping } = this.#context;
    if (options.mustExist)
      throw new PymcpError('unknown_session', `There is no session "${name}".${hint ? ` ${hint}` : ''}`);
    imageOf(settings, options.environment ?? DEFAULT_ENVIRONMENT);
    if (profile.maxSessions === Infinity) return;
    if ([...housekeeping.known.values()].filter((owner) => owner === profile.principal).length >= profile.maxSessions) {
      const oldest = registry
        .all()
        .filter(({ owner }) => owner === profile.principal)
        .sort((a, b) => a.last_used - b.last_used)
        .slice(0, 3)
        .map((each) => `${each.name} (last used ${new Date(each.last_used).toISOString().slice(0, 10)})`);
      throw new PymcpError(
        'quota_exceeded',
        `This caller already has ${profile.maxSessions} sessions, which is its limit.${profile.frontEnd ? ' Each chat that has run code or has files is one.' : ''}`,
        `Ask the user which are no longer needed, and call delete_session. The oldest are ${oldest.join(', ')}, and list_sessions says what each was for. Or ask the operator to raise \`max_sessions\`.`,
      );
    }
  }

  async #start(session: Session): ReturnType<SessionHost['start']> {
    const { settings, volumes, tombstones } = this.#context;
    const { profile, openedHosts } = session;
    const fixed = fixedFor(settings, profile, imageOf(settings, session.environment));
    const started = await volumes.start(session, fixed.shape);
    await serveConnections(started.sandbox, session, this.#context).catch(async (error: unknown) => {
      await started.sandbox.close();
      throw error;
    });
    // What has changed during the start has not reached this sandbox.
    if (session.profile !== profile || session.openedHosts !== openedHosts) {
      await started.sandbox.close();
      return { ...(await this.#start(session)), resumed: started.resumed };
    }
    this.#following.noteStart(started.sandbox, fixed);
    if (session.name !== undefined) tombstones.remove(keyOf(session));
    return started;
  }

  #onIdle(session: Session): void {
    const { capacity, volumes, housekeeping } = this.#context;
    if (session.name === undefined) return housekeeping.inBackground(this.#dispose(session));
    capacity.wake();
    // A session whose sandbox never started was never made.
    if (!volumes.recordOf(session)) housekeeping.inBackground(this.stop(session, { remove: true }));
  }

  async #dispose(session: Session): Promise<void> {
    await session.close(new PymcpError('sandbox_lost', 'The ephemeral run has ended.'));
    await this.#context.volumes.remove(session).finally(() => this.#ephemeral.delete(session));
  }
}

function nameTaken(name: string): PymcpError {
  return new PymcpError(
    'already_exists',
    `There is a session "${name}" already.`,
    'Choose another name, or leave it out.',
  );
}
