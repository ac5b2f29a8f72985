import { messageOf } from '../base/errors.ts';
import { requestable } from '../gateway/requestable.ts';
import type { HostRule } from '../policy/host-rules.ts';
import type { Profiles } from '../policy/profiles.ts';
import type { Settings } from '../policy/settings.ts';
import { type OpenedHost, type Registry, sessionKey } from '../sandbox/registry.ts';
import type { AccessChange, Events } from '../telemetry/events.ts';
import type { Log } from '../telemetry/log.ts';
import { updateConnections } from './connections.ts';
import type { Leases } from './leases.ts';
import type { Session } from './session.ts';
import type { Volumes } from './volumes.ts';

type Ending = Pick<AccessChange, 'outcome' | 'by'>;
type Verdict = (opened: OpenedHost) => Ending | undefined;

interface Context {
  settings: Settings;
  profiles: Profiles;
  registry: Registry;
  leases: Leases;
  volumes: Volumes;
  events: Events;
  log: Log;
}

/** Opens hosts for one session, and closes them. They are in the index, where no sandbox can add one, and no fork or backup has them. */
export class OpenedHosts {
  readonly #context: Context;
  readonly #timers = new WeakMap<Session, NodeJS.Timeout>();

  constructor(context: Context) {
    this.#context = context;
  }

  async open(session: Session, opened: OpenedHost): Promise<void> {
    this.#note(session.profile.principal, session.name, opened, { outcome: 'opened' });
    await this.#set(session, [...session.openedHosts.filter(({ host }) => host !== opened.host), opened]);
  }

  /** Closes those for which `why` gives an ending. */
  async close(session: Session, why: Verdict): Promise<void> {
    const kept = this.#sift(session.profile.principal, session.name, session.openedHosts, why);
    if (kept.length < session.openedHosts.length) await this.#set(session, kept);
    else this.#awaitExpiry(session);
  }

  /** Closes those whose time is up, and those that the policy no longer lets a person open. */
  review(session: Session): Promise<void> {
    return this.close(session, lapsed(session.profile.mayRequest)).catch(this.#report);
  }

  /** The same for the sessions that no server has open. */
  async reviewStopped(): Promise<void> {
    const { settings, profiles, registry, leases } = this.#context;
    for (const { owner, name, opened_hosts = [] } of registry.all()) {
      // A person's groups are known only at their next call, which reviews the session again.
      const why = lapsed([[], Object.keys(settings.groups)].flatMap((groups) => profiles.of(owner, groups).mayRequest));
      if (!opened_hosts.some(why)) continue;
      const key = sessionKey(owner, name);
      const close = async (): Promise<void> => {
        if (leases.has(key) || !(await registry.lease(key))) return;
        try {
          const record = registry.read(key);
          if (record)
            await registry.write({ ...record, opened_hosts: this.#sift(owner, name, record.opened_hosts ?? [], why) });
        } finally {
          registry.release(key);
        }
      };
      await leases.changing.run(key, close).catch(this.#report);
    }
  }

  /** Another server may take the session now. */
  forget(session: Session): void {
    clearTimeout(this.#timers.get(session));
  }

  readonly #report = (error: unknown): void =>
    this.#context.log.warn("The end of a host's access could not be stored.", { reason: messageOf(error) });

  /** Returns those that stay, and logs the end of the others. */
  #sift(owner: string, session: string | undefined, hosts: OpenedHost[], why: Verdict): OpenedHost[] {
    return hosts.filter((opened) => {
      const ending = why(opened);
      if (ending) this.#note(owner, session, opened, ending);
      return !ending;
    });
  }

  async #set(session: Session, hosts: OpenedHost[]): Promise<void> {
    session.openedHosts = hosts;
    this.#awaitExpiry(session);
    await Promise.all([
      session.live && updateConnections(session.live, session.access),
      this.#context.volumes.touch(session, undefined),
    ]);
  }

  #awaitExpiry(session: Session): void {
    this.forget(session);
    const first = Math.min(...session.openedHosts.map(({ expires }) => expires));
    if (first < Infinity)
      this.#timers.set(session, setTimeout(() => void this.review(session), first - Date.now()).unref());
  }

  #note(principal: string, session: string | undefined, { host, expires }: OpenedHost, what: Ending): void {
    this.#context.events.emit('access', {
      principal,
      session,
      host,
      expires: new Date(expires).toISOString(),
      ...what,
    });
  }
}

function lapsed(mayRequest: HostRule[]): Verdict {
  return ({ host, expires }) => {
    if (expires <= Date.now()) return { outcome: 'expired' };
    return requestable(mayRequest, host) ? undefined : { outcome: 'revoked', by: 'policy' };
  };
}
