import { ignore } from '../base/waiting.ts';
import type { Limits } from '../policy/schema.ts';
import {
  type IndexedJob,
  type OpenedHost,
  type Registry,
  sessionKey,
  type SessionRecord,
} from '../sandbox/registry.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Housekeeping } from './housekeeping.ts';
import type { Leases } from './leases.ts';
import { cutOff, type Volumes } from './volumes.ts';

export interface SessionSummary {
  owner: string;
  name: string;
  state: 'busy' | 'idle' | 'stopped' | 'held';
  environment: string;
  last_used: string;
  expires: string;
  /** It has the session's code, so it is for its owner alone. */
  summary?: string;
  allowed_hosts?: AllowedHost[];
}

export interface AllowedHost {
  host: string;
  expires: string;
}

export function stillOpen(hosts: OpenedHost[]): AllowedHost[] {
  return hosts.flatMap(({ host, expires }) =>
    expires > Date.now() ? { host, expires: new Date(expires).toISOString() } : [],
  );
}

type Context = { registry: Registry; leases: Leases; volumes: Volumes; housekeeping: Housekeeping };

/** Looks up sessions without opening them, so that a look does not count as use. */
export class Directory {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Most recently used first. Without an owner, everyone's. */
  async list(owner?: string): Promise<SessionSummary[]> {
    const { housekeeping, registry, leases, volumes } = this.#context;
    await housekeeping.recovered().catch(ignore);
    const records = new Map(registry.all().map((record) => [sessionKey(record.owner, record.name), record]));
    for (const [key, session] of leases) {
      const record = volumes.recordOf(session);
      if (record) records.set(key, { ...record, last_used: session.lastUsed });
    }
    const wanted = [...records.values()].filter((record) => owner === undefined || record.owner === owner);
    return Promise.all(wanted.sort((a, b) => b.last_used - a.last_used).map((record) => this.#summary(record)));
  }

  /** Those that have a sandbox on this server. Without an owner, everyone's. */
  running(owner?: string): { summary: Promise<SessionSummary>; sandbox: Sandbox; limits: Limits }[] {
    return [...this.#context.leases.values()].flatMap((session) => {
      const [record, { live: sandbox, profile }] = [this.#context.volumes.recordOf(session), session];
      if (!record || !sandbox || (owner ?? record.owner) !== record.owner) return [];
      return { summary: this.#summary({ ...record, last_used: session.lastUsed }), sandbox, limits: profile.limits };
    });
  }

  liveSandbox(owner: string, name: string): Sandbox | undefined {
    return this.#context.leases.get(sessionKey(owner, name))?.live;
  }

  /** The other server that has the session's lease, if one does. */
  holderOf(owner: string, name: string): Promise<string | undefined> {
    return this.#context.registry.holderOf(sessionKey(owner, name));
  }

  /** When the session that now has the name was made. */
  createdAt(owner: string, name: string): number | undefined {
    const key = sessionKey(owner, name);
    return (this.#context.leases.get(key) ?? this.#context.registry.read(key))?.created;
  }

  async jobsOf(owner: string): Promise<(IndexedJob & { session: string })[]> {
    const own = this.#context.registry.all().filter((record) => record.owner === owner && record.jobs);
    const listed = own.map(async ({ name, jobs = [] }) => {
      const isLeased = jobs.some(({ status }) => status === 'running') && (await this.holderOf(owner, name));
      return jobs.map((job) => ({ ...(isLeased ? job : cutOff(job)), session: name }));
    });
    return (await Promise.all(listed)).flat();
  }

  async #summary(record: SessionRecord): Promise<SessionSummary> {
    const { owner, name, environment, last_used } = record;
    const session = this.#context.leases.get(sessionKey(owner, name));
    const elsewhere = !session && (await this.holderOf(owner, name));
    const state = elsewhere ? 'held' : !session?.live ? 'stopped' : session.idleSince === undefined ? 'busy' : 'idle';
    const expires = new Date(this.#context.housekeeping.sweep.expiryOf(record)).toISOString();
    const { summary } = session ?? record;
    const hosts = stillOpen(session?.openedHosts ?? record.opened_hosts ?? []);
    const times = { last_used: new Date(last_used).toISOString(), expires };
    return { owner, name, state, environment, ...times, summary, allowed_hosts: hosts.length > 0 ? hosts : undefined };
  }
}
