import { requestable } from '../gateway/requestable.ts';
import type { OpenedHost } from '../sandbox/registry.ts';
import type { AccessChange, Events } from '../telemetry/events.ts';
import { updateConnections } from './connections.ts';
import type { Session } from './session.ts';
import type { Volumes } from './volumes.ts';

type Ending = Pick<AccessChange, 'outcome' | 'by'>;

/** Opens hosts for one session, and closes them. They are in the index, where no sandbox can add one, and no fork or backup has them. */
export class OpenedHosts {
  readonly #volumes: Volumes;
  readonly #events: Events;
  readonly #report: (error: unknown) => void;
  readonly #timers = new WeakMap<Session, NodeJS.Timeout>();

  constructor(volumes: Volumes, events: Events, report: (error: unknown) => void) {
    this.#volumes = volumes;
    this.#events = events;
    this.#report = report;
  }

  async open(session: Session, opened: OpenedHost): Promise<void> {
    this.#note(session, opened, { outcome: 'opened' });
    await this.#set(session, [...session.openedHosts.filter(({ host }) => host !== opened.host), opened]);
  }

  /** Closes those for which `why` gives an ending. */
  async close(session: Session, why: (opened: OpenedHost) => Ending | undefined): Promise<void> {
    const kept = session.openedHosts.filter((opened) => {
      const ending = why(opened);
      if (ending) this.#note(session, opened, ending);
      return !ending;
    });
    if (kept.length < session.openedHosts.length) await this.#set(session, kept);
    else this.#awaitExpiry(session);
  }

  /** Closes those whose time is up, and those that the policy no longer lets a person open. */
  review(session: Session): Promise<void> {
    return this.close(session, ({ host, expires }) => {
      if (expires <= Date.now()) return { outcome: 'expired' };
      return requestable(session.profile.mayRequest, host) ? undefined : { outcome: 'revoked', by: 'policy' };
    }).catch(this.#report);
  }

  /** Another server may take the session now. */
  forget(session: Session): void {
    clearTimeout(this.#timers.get(session));
  }

  async #set(session: Session, hosts: OpenedHost[]): Promise<void> {
    session.openedHosts = hosts;
    this.#awaitExpiry(session);
    await Promise.all([
      session.live && updateConnections(session.live, session.access),
      this.#volumes.touch(session, undefined),
    ]);
  }

  #awaitExpiry(session: Session): void {
    this.forget(session);
    const first = Math.min(...session.openedHosts.map(({ expires }) => expires));
    if (first < Infinity)
      this.#timers.set(session, setTimeout(() => void this.review(session), first - Date.now()).unref());
  }

  #note({ profile, name }: Session, { host, expires }: OpenedHost, what: Ending): void {
    const until = new Date(expires).toISOString();
    this.#events.emit('access', { principal: profile.principal, session: name, host, expires: until, ...what });
  }
}
