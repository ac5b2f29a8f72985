import { deferred, ignore } from '../../base/waiting.ts';
import type { Inbox } from '../../sessions/inbox.ts';
import type { Outcome, Picture } from '../outcome.ts';
import { OutputLog } from './output-log.ts';

export type JobKind = 'python' | 'shell' | 'install' | 'undo' | 'fork' | 'import' | 'apply' | 'approval';

/** What the outcome of any job may have. Its output is kept apart, as it is read by cursor. */
export interface JobFields {
  duration_ms?: number;
  truncated?: boolean;
  output_path?: string;
}

/** Stdout and stderr. */
export type Output = readonly [OutputLog, OutputLog];

export interface Lock {
  take(job: Job): Promise<void>;
  leave(job: Job): void;
}

export function newOutput(): Output {
  return [new OutputLog(), new OutputLog()];
}

/** Work that may outlast the call that began it. */
export class Job<Fields extends JobFields = JobFields> {
  readonly kind: JobKind;
  readonly principal: string;
  readonly summary: string;
  readonly started = Date.now();
  readonly output = newOutput();
  readonly notices: string[] = [];
  readonly pictures: Picture[] = [];
  /** Undefined for an ephemeral run. */
  session: string | undefined;
  inbox: Inbox | undefined;
  dryRun = false;
  /** Set once it is listed. */
  id: string | undefined;
  /** Its call has answered `running`. */
  detached = false;
  /** Those that it has or waits for. */
  readonly locks = new Set<Lock>();
  /** While a person is being asked. */
  question: Promise<void> | undefined;
  /** It waits for a yes to begin, and has no locks. */
  suspended = false;
  /** While it waits for the console: where. */
  waiting: string | undefined;
  /** When it began or, after a question, went on. */
  resumed = performance.now();
  outcome: Outcome<Fields> | undefined;
  finished: number | undefined;
  cancelled = false;
  /** What stops the step that is running now. */
  onCancel: (() => void) | undefined;
  readonly #done = deferred<true>();
  readonly #underWay = deferred();
  readonly #released = deferred();
  readonly #parked = deferred<true>();

  constructor(kind: JobKind, principal: string, summary: string) {
    this.kind = kind;
    this.principal = principal;
    this.summary = summary;
  }

  get done(): Promise<true> {
    return this.#done.promise;
  }

  /** Past every question that could still refuse it, or done. */
  get underWay(): Promise<void> {
    return this.#underWay.promise;
  }

  /** Detached, or done. */
  get released(): Promise<void> {
    return this.#released.promise;
  }

  /** It has come to wait for the console, so its call need not. */
  get parked(): Promise<true> {
    return this.#parked.promise;
  }

  park(): void {
    this.#parked.resolve(true);
  }

  markUnderWay(): void {
    this.#underWay.resolve();
  }

  detach(): void {
    this.detached = true;
    this.#released.resolve();
  }

  /** Nobody else waits for a person's answer: until it comes the job has no locks, and does not count as running. */
  async suspend(wait: () => Promise<void>): Promise<void> {
    const locks = [...this.locks];
    for (const lock of locks) lock.leave(this);
    this.suspended = true;
    await this.awaitAnswer(wait).finally(() => (this.suspended = false));
    for (const lock of locks) await lock.take(this);
  }

  /** Meanwhile its call does not become a job. */
  awaitAnswer(wait: () => Promise<void>): Promise<void> {
    const waiting = wait().finally(() => {
      this.question = undefined;
      this.resumed = performance.now();
    });
    this.question = waiting.catch(ignore);
    return waiting;
  }

  cancel(): void {
    if (this.outcome || this.cancelled) return;
    this.cancelled = true;
    this.onCancel?.();
  }

  finish(outcome: Outcome<Fields>): void {
    this.outcome = outcome;
    this.finished = Date.now();
    this.onCancel = undefined;
    this.#done.resolve(true);
    this.#underWay.resolve();
    this.#released.resolve();
  }
}
