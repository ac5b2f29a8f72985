import { PymcpError } from '../base/errors.ts';
import type { Profile } from '../policy/profile.ts';
import type { Settings } from '../policy/settings.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { updateConnections } from './connections.ts';
import { type Fixed, judge, lacks } from './fixed.ts';
import type { OpenedHosts } from './opened-hosts.ts';
import type { Session } from './session.ts';

const TAKEN_AWAY = 'The policy took something away from this session, so its running work was stopped.';
const RENEWED = 'The policy has changed in a way that needs a new sandbox.';
const PUT_OFF = `${RENEWED} The session gets one at the first call that finds nothing running in it.`;

/** Keeps open sessions as their owners' profiles say, when the policy or a person's groups change. */
export class Following {
  readonly #settings: Settings;
  readonly #openedHosts: OpenedHosts;
  readonly #stop: (session: Session, reason: PymcpError) => Promise<void>;
  readonly #fixed = new WeakMap<Sandbox, Fixed>();
  readonly #outdated = new WeakSet<Sandbox>();

  constructor(
    settings: Settings,
    openedHosts: OpenedHosts,
    stop: (session: Session, reason: PymcpError) => Promise<void>,
  ) {
    this.#settings = settings;
    this.#openedHosts = openedHosts;
    this.#stop = stop;
  }

  noteStart(sandbox: Sandbox, fixed: Fixed): void {
    this.#fixed.set(sandbox, fixed);
  }

  /** What is taken away ends now. What needs a new sandbox is left for `renew`. */
  async follow(session: Session, profile: Profile): Promise<void> {
    const [earlier, sandbox] = [session.profile, session.live];
    const fixed = sandbox && this.#fixed.get(sandbox);
    const standing = fixed && judge(fixed, this.#settings, profile, session.environment);
    session.profile = profile;
    if (sandbox) this.#outdated[standing === 'current' ? 'delete' : 'add'](sandbox);
    const updated = Promise.all([
      this.#openedHosts.review(session),
      sandbox && updateConnections(sandbox, session.access),
    ]);
    // A write-back that waits for its turn has the earlier profile.
    if (standing === 'forbidden' || (sandbox && lacks(profile.writable, earlier.writable))) {
      // The first is for a job that is running, and the second for the next call.
      session.notify(TAKEN_AWAY);
      void session.inbox.add({ notes: [TAKEN_AWAY] });
      await this.#stop(session, new PymcpError('sandbox_lost', TAKEN_AWAY));
    } else await updated;
  }

  /** Before a call. The variables are saved, and the call starts the next sandbox. */
  async renew(session: Session): Promise<void> {
    if (!session.live || !this.#outdated.has(session.live)) return;
    if (session.idleSince === undefined) return session.notify(PUT_OFF);
    session.withdraw(PUT_OFF);
    session.notify(RENEWED);
    await session.evict();
  }
}
