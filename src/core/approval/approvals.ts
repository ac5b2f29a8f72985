import { PymcpError } from '../../base/errors.ts';
import { randomName } from '../../base/files.ts';
import { deferred, within } from '../../base/waiting.ts';
import { DESKTOP_CONSOLE_PORT } from '../../policy/people.ts';
import type { Settings } from '../../policy/settings.ts';
import type { Answer } from '../outcome.ts';
import type { ApprovalRequest } from './approver.ts';

/** Someone at the console. */
export interface Person {
  principal: string;
  /** For reading only. */
  name?: string;
  approver: boolean;
  /** Signed in with a token, which an agent may hold too. */
  byToken: boolean;
}

export interface Decision {
  allow: boolean;
  by: Person;
  reason?: string;
}

export interface Asking extends Omit<ApprovalRequest, 'text'> {
  /** Where the caller reaches this server, on HTTP. */
  origin?: string;
  /** Absent for what has no dry run. */
  tryOut?: (by: Person) => Promise<Answer>;
}

export interface Pending extends Asking {
  id: string;
  /** Its page of the console. */
  link: string;
  asked: number;
  expires: number;
}

const OPEN_FOR_EACH = 32;

/** The requests that wait in the console. They are only in memory, so a restart approves nothing. */
export class Approvals {
  readonly #policy: Settings['approvals'];
  readonly #server: string;
  readonly #announce: (pending: Pending) => void;
  readonly #open = new Map<string, { pending: Pending; decide: (decision: Decision) => void }>();

  constructor({ approvals }: Settings, server: string, announce: (pending: Pending) => void) {
    this.#policy = approvals;
    this.#server = server;
    this.#announce = announce;
  }

  /** Undefined if it lapses, or is no longer wanted. */
  async ask(asking: Asking, onOpen: (pending: Pending) => void): Promise<Decision | undefined> {
    if (
      [...this.#open.values()].filter(({ pending }) => pending.principal === asking.principal).length >= OPEN_FOR_EACH
    )
      throw new PymcpError(
        'rate_limited',
        `${OPEN_FOR_EACH} requests of this caller wait for approval already. Nothing was done.`,
        'Wait for those, or cancel some with cancel_job.',
      );
    const [id, ms, decided] = [
      `${this.#server}-${randomName(8)}`,
      this.#policy.expire_secs * 1000,
      deferred<Decision>(),
    ];
    const link = `${asking.origin ?? `http://127.0.0.1:${DESKTOP_CONSOLE_PORT}`}/console#/approvals/${id}`;
    const pending = { ...asking, id, link, asked: Date.now(), expires: Date.now() + ms };
    this.#open.set(id, { pending, decide: decided.resolve });
    try {
      onOpen(pending);
      this.#announce(pending);
      return await within(ms, decided.promise, asking.signal);
    } finally {
      this.#open.delete(id);
    }
  }

  /** A person's own, and for an approver everyone's. */
  seenBy({ principal, approver, byToken }: Person): Pending[] {
    return [...this.#open.values()]
      .map(({ pending }) => pending)
      .filter((each) => each.principal === principal || (approver && !byToken));
  }

  find(person: Person, id: string): Pending {
    const pending = this.seenBy(person).find((each) => each.id === id);
    if (pending) return pending;
    throw new PymcpError(
      'not_found',
      'This request has been decided, has lapsed, or is not yours to see.',
      'No step is needed.',
    );
  }

  /** Why this person may not decide it, if so. */
  barrier({ principal, byToken }: Person, pending: Pending): string | undefined {
    if (byToken) return 'A token can never approve, since an agent may hold it. Sign in as a person.';
    return this.#policy.second_person && pending.principal === principal
      ? 'A second person has to decide your own request.'
      : undefined;
  }

  /** As `find`, for someone who is to act on it. */
  take(person: Person, id: string): Pending {
    const pending = this.find(person, id);
    const barrier = this.barrier(person, pending);
    if (barrier) throw new PymcpError('forbidden', barrier);
    return pending;
  }

  /** `digest` is that of the question which the person has before them. */
  decide(id: string, digest: string, decision: Decision): void {
    if (this.take(decision.by, id).digest !== digest)
      throw new PymcpError('conflict', 'That is not the request which is waiting.', 'Load the page again.');
    this.#open.get(id)?.decide(decision);
    this.#open.delete(id);
  }
}
