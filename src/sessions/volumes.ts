import { ignore, within } from '../base/waiting.ts';
import type { Settings } from '../policy/settings.ts';
import { type IndexedJob, type Registry, sessionKey, type SessionRecord } from '../sandbox/registry.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Starter, Shape } from './starter.ts';
import type { Pool } from './pool.ts';
import type { Session } from './session.ts';
import { EPHEMERAL } from './sweep.ts';

const TOUCH_WAIT_MS = 10_000;
const INDEXED_JOBS = 50;

/** Ties a session to its volume. */
export class Volumes {
  readonly #starter: Starter;
  readonly #registry: Registry;
  readonly #pool: Pool;
  readonly #settings: Settings['sessions'];
  /** The records of sessions that this server holds. They stand even if the state folder is lost meanwhile. */
  readonly #records = new WeakMap<Session, SessionRecord>();

  constructor(starter: Starter, registry: Registry, pool: Pool, settings: Settings['sessions']) {
    this.#settings = settings;
    this.#starter = starter;
    this.#registry = registry;
    this.#pool = pool;
  }

  recordOf(session: Session): SessionRecord | undefined {
    return this.#records.get(session);
  }

  attach(session: Session, record: SessionRecord): void {
    this.#records.set(session, { ...record, jobs: record.jobs?.map((job) => this.#kept(cutOff(job))) });
    [session.created, session.lastUsed] = [record.created, record.last_used];
    session.summary = this.#settings.keep_variables ? record.summary : undefined;
    session.openedHosts = record.opened_hosts ?? [];
  }

  async noteJob(session: Session, job: IndexedJob): Promise<void> {
    const record = this.#records.get(session);
    if (!record || session.name === undefined) return;
    const others = (record.jobs ?? []).filter(({ job_id }) => job_id !== job.job_id);
    record.jobs = [...others, this.#kept(job)].slice(-INDEXED_JOBS);
    await this.#registry.write(record);
  }

  async start(session: Session, shape: Shape): Promise<{ sandbox: Sandbox; resumed: boolean }> {
    const record = this.#records.get(session);
    const resumed = record && (await this.#resume(session, record, shape));
    if (resumed) return { sandbox: resumed, resumed: true };
    if (record) {
      session.notify("This session's volume is no longer in the engine, so it starts with an empty workspace.");
      session.created = Date.now();
    }
    const sandbox = await this.#pool.take(session.profile.principal, shape);
    const claim = {
      owner: session.profile.principal,
      name: session.name ?? EPHEMERAL,
      environment: session.environment,
      created: session.created,
      retention_days: this.#settings.retention_days,
    };
    const fresh = { ...claim, volume: sandbox.volume, last_used: Date.now() };
    // Labels cannot change, so the claim goes into the volume. The guest does nothing else until it is there.
    sandbox.request('claim', { claim }).catch(ignore);
    try {
      if (session.name !== undefined) {
        await this.#registry.write(fresh);
        this.#registry.unmarkSpare(sandbox.volume);
      }
    } catch (error) {
      await this.#starter.discard(sandbox).catch(ignore);
      throw error;
    }
    this.#records.set(session, fresh);
    return { sandbox, resumed: false };
  }

  async touch(session: Session, sandbox: Sandbox | undefined): Promise<void> {
    const record = this.#records.get(session);
    if (!record || session.name === undefined) return;
    const opened_hosts = session.openedHosts.length > 0 ? session.openedHosts : undefined;
    Object.assign(record, { last_used: session.lastUsed, summary: session.summary, opened_hosts });
    await this.#registry.write(record);
    if (sandbox && !sandbox.lost) await within(TOUCH_WAIT_MS, sandbox.request('touch', {}));
  }

  /** The session has been closed. */
  async remove(session: Session): Promise<void> {
    const record = this.#records.get(session);
    if (!record) return;
    if (session.name === undefined) return this.#starter.abandon(record.volume);
    if (await this.#starter.backend.hasVolume(record.volume)) await this.#starter.removeVolume(record.volume);
    this.#records.delete(session);
    await this.#registry.remove(sessionKey(record.owner, record.name));
  }

  /** A summary is the start of its code. */
  #kept(job: IndexedJob): IndexedJob {
    return this.#settings.keep_variables ? job : { ...job, summary: '' };
  }

  async #resume(session: Session, record: SessionRecord, shape: Shape): Promise<Sandbox | undefined> {
    if (!(await this.#starter.backend.hasVolume(record.volume))) return undefined;
    this.#pool.trim();
    const sandbox = await this.#starter.resume(session.profile.principal, record.volume, shape);
    const { claim } = sandbox.hello;
    // A damaged record must not open another principal's files. A claim that is lost is written again from the record.
    if (claim && claim.owner !== session.profile.principal) {
      await sandbox.close();
      return undefined;
    }
    const { owner, name, environment, created } = record;
    // A person's command or look seldom has the settings of the session's own server.
    const retention_days = Math.max(this.#settings.retention_days, session.hasAgent ? 0 : (record.retention_days ?? 0));
    try {
      if (claim?.name !== name || claim.retention_days !== retention_days)
        await sandbox.request('claim', { claim: { owner, name, environment, created, retention_days } });
      record.retention_days = retention_days;
      session.lastUsed = Date.now();
      await this.touch(session, sandbox);
    } catch (error) {
      await sandbox.close();
      throw error;
    }
    return sandbox;
  }
}

/** As it stands once its server no longer has the lease of its session. */
export function cutOff(job: IndexedJob): IndexedJob {
  return job.status === 'running' ? { ...job, status: 'failed' } : job;
}
