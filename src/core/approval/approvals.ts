import { PymcpError } from '../../base/errors.ts';
import { randomName } from '../../base/files.ts';
import { deferred, within } from '../../base/waiting.ts';
import { DESKTOP_CONSOLE_PORT } from '../../policy/people.ts';
import type { Settings } from '../../policy/settings.ts';
import type { Job } from '../jobs/job.ts';
import type { Step } from '../jobs/step.ts';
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
  /** The id of its call, which may ask again. */
  call: string;
  /** These two are dropped when the call has ended. */
  job?: Job;
  step?: Step;
  /** Where the caller reaches this server, on HTTP. */
  origin?: string;
  /** Absent for what has no dry run. */
  tryOut?: (by: Person) => Promise<Answer>;
}

export interface ConsoleRequest extends Asking {
  id: string;
  /** Its page of the console. */
  link: string;
  state: 'waiting' | 'allowed' | 'denied' | 'lapsed' | 'withdrawn';
  /** A line of its code, or the like. */
  summary: string;
  /** Its call's place in the order. */
  sent: number;
  asked: number;
  expires: number;
  closed?: number;
  decision?: Decision;
  /** The request that its call has made in its place. */
  next?: string;
  /** The status with which its call has ended. */
  outcome?: string;
}

const OPEN_FOR_EACH = 32;
const CLOSED_KEPT = 200;
/** Of each part of a request that is closed. */
const KEPT_CHARACTERS = 20_000;

/** The console's requests. They are only in memory, so a restart approves nothing. */
export class Approvals {
  readonly #settings: Settings;
  readonly #server: string;
  readonly #announce: (request: ConsoleRequest) => void;
  /** Oldest first. */
  readonly #requests = new Map<string, ConsoleRequest>();
  readonly #deciders = new Map<string, (decision: Decision) => void>();

  constructor(settings: Settings, server: string, announce: (request: ConsoleRequest) => void) {
    this.#settings = settings;
    this.#server = server;
    this.#announce = announce;
  }

  /** Undefined if it lapses, or is no longer wanted. */
  async ask(asking: Asking, onOpen: (request: ConsoleRequest) => void): Promise<Decision | undefined> {
    const all = [...this.#requests.values()];
    const isOpen = ({ principal, state, call }: ConsoleRequest): boolean =>
      principal === asking.principal && state === 'waiting' && call !== asking.call;
    if (all.filter(isOpen).length >= OPEN_FOR_EACH)
      throw new PymcpError(
        'rate_limited',
        `${OPEN_FOR_EACH} requests of this caller wait for approval already. Nothing was done.`,
        'Wait for those, or cancel some with cancel_job.',
      );
    const [id, asked, ms] = [
      `${this.#server}-${randomName(8)}`,
      Date.now(),
      this.#settings.approvals.expire_secs * 1000,
    ];
    const { job, origin = `http://127.0.0.1:${DESKTOP_CONSOLE_PORT}`, parts, signal } = asking;
    const request: ConsoleRequest = {
      ...asking,
      id,
      link: `${origin}/console#/approvals/${id}`,
      state: 'waiting',
      summary: job?.summary ?? parts[0]?.text.slice(0, 100) ?? '',
      sent: asking.step?.number ?? Number.MAX_SAFE_INTEGER,
      asked,
      expires: asked + ms,
    };
    const [earlier, decided] = [all.findLast(({ call }) => call === asking.call), deferred<Decision>()];
    if (earlier && !job?.isUnderWay) earlier.next = id;
    this.#requests.set(id, request);
    this.#deciders.set(id, decided.resolve);
    void job?.done.then(() =>
      Object.assign(request, { outcome: job.outcome?.status, job: undefined, step: undefined }),
    );
    try {
      onOpen(request);
      this.#announce(request);
      return await within(ms, decided.promise, signal);
    } finally {
      if (request.state === 'waiting') this.#close(request, signal.aborted ? 'withdrawn' : 'lapsed');
    }
  }

  /** A person's own, and for an approver everyone's. */
  seenBy({ principal, approver, byToken }: Person): ConsoleRequest[] {
    return [...this.#requests.values()].filter((each) => each.principal === principal || (approver && !byToken));
  }

  find(person: Person, id: string): ConsoleRequest {
    const request = this.seenBy(person).find((each) => each.id === id);
    if (request) return request;
    throw new PymcpError(
      'not_found',
      'This request is no longer kept, or is not yours to see. The audit log has what became of it.',
      'No step is needed.',
    );
  }

  /** Why this person may not decide it, if so. */
  barrier({ principal, byToken }: Person, request: ConsoleRequest): string | undefined {
    if (byToken) return 'A token can never approve, since an agent may hold it. Sign in as a person.';
    return this.#settings.approvals.second_person && request.principal === principal
      ? 'A second person has to decide your own request.'
      : undefined;
  }

  /** As `find`, for someone who is to act on it. */
  take(person: Person, id: string): ConsoleRequest {
    const request = this.find(person, id);
    if (request.state !== 'waiting' || request.signal.aborted)
      throw new PymcpError('not_found', tooLate(request), 'No step is needed.');
    const barrier = this.barrier(person, request);
    if (barrier) throw new PymcpError('forbidden', barrier);
    return request;
  }

  /** `digest` is that of the question which the person has before them. */
  decide(id: string, digest: string, decision: Decision): void {
    const request = this.take(decision.by, id);
    if (request.digest !== digest)
      throw new PymcpError('conflict', 'The request has changed since it was shown.', 'Load the page again.');
    request.decision = decision;
    this.#deciders.get(id)?.(decision);
    this.#close(request, decision.allow ? 'allowed' : 'denied');
  }

  #close(request: ConsoleRequest, state: ConsoleRequest['state']): void {
    const parts = request.parts.map(({ title, text }) => ({
      title,
      // A slice alone would keep the whole string alive.
      text:
        text.length > KEPT_CHARACTERS
          ? `${Buffer.from(text.slice(0, KEPT_CHARACTERS)).toString()}\n[The rest is no longer kept.]`
          : text,
    }));
    Object.assign(request, { state, parts, closed: Date.now(), tryOut: undefined });
    this.#deciders.delete(request.id);
    const closed = [...this.#requests.values()].filter((each) => each.closed);
    for (const { id } of closed.slice(0, -CLOSED_KEPT)) this.#requests.delete(id);
  }
}

function tooLate({ state, decision, job, outcome, next }: ConsoleRequest): string {
  const who = decision?.by.name ?? decision?.by.principal;
  const opening = 'Your answer came too late, and counts for nothing.';
  if (next) return `${opening} The call has not run, and is being asked about again.`;
  if (state === 'denied') return `${opening} ${who} has denied it, and nothing was done.`;
  if (state !== 'allowed')
    return `${opening} The request has ${state === 'lapsed' ? 'lapsed' : 'been withdrawn'}, and nothing was done.`;
  const isWaiting = job && !job.isUnderWay && job.state !== 'running';
  const since = isWaiting
    ? 'it will run in its turn'
    : outcome === 'cancelled'
      ? 'it was then cancelled'
      : job
        ? 'it is running'
        : 'it has run';
  return `${opening} ${who} has allowed it, and ${since}.`;
}
