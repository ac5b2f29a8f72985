import { PymcpError } from '../../base/errors.ts';
import type { Part } from '../approval/question.ts';
import { Abandoned, errorCodeOf } from '../outcome.ts';
import type { Job } from './job.ts';

export interface StepOptions {
  /** Grows with each call that is sent. */
  number: number;
  tool: string;
  /** Later steps wait only until it has started. */
  inBackground: boolean;
  /** Whether its call may answer `running` while it waits. Not so if the person is asked through that very call. */
  mayDetach: boolean;
}

/** What a tool is about to do to a path, which is relative to the workspace. */
export interface PlannedWrite {
  path: string;
  part: Part;
}

const ENDINGS: Record<string, string> = {
  confirmation_declined: 'was denied',
  confirmation_unanswered: 'was not answered in time',
  cancelled: 'was cancelled',
  raised: 'ran, and ended with an error',
  timeout: 'was stopped at its timeout',
};

/** A job's place among a session's calls. It keeps that while a person decides. */
export class Step {
  readonly job: Job;
  hasBegun = false;
  write: PlannedWrite | undefined;
  readonly #options: StepOptions;
  /** Those that it has to wait for, and those that were denied before it came. */
  #ahead: Step[];
  #denied: Step[];
  /** Its call has answered `running` before it began. */
  #wasParked = false;

  constructor(job: Job, earlier: Step[], options: StepOptions) {
    [this.job, this.#options] = [job, options];
    [this.#ahead, this.#denied] = [earlier.filter((step) => step.holdsUp), earlier.filter((step) => !step.holdsUp)];
    job.enter('queued');
    void job.done.then(() => this.#forget());
  }

  get number(): number {
    return this.#options.number;
  }

  /** Whether a call that comes now has to wait for it. Its caller knows of a job that has outlasted its wait. */
  get holdsUp(): boolean {
    return !this.#isSettled && (!this.hasBegun || this.#wasParked || !this.job.detached);
  }

  get isUnseenDenial(): boolean {
    const { outcome, isReported } = this.job;
    return !isReported && !!outcome && !!errorCodeOf(outcome)?.startsWith('confirmation_');
  }

  get waitingFor(): Step[] {
    return this.#ahead.filter((step) => !step.#isSettled);
  }

  /** The steps before it that did not do what was asked, each as a sentence. */
  get setbacks(): string[] {
    return [...this.#denied, ...this.#failed].map(({ title, job: { outcome } }) => {
      const how = outcome && (errorCodeOf(outcome) ?? outcome.status);
      return `${title} ${ENDINGS[how ?? ''] ?? 'failed'}.`;
    });
  }

  /** Whether one of them went wrong while this one was waiting for it. */
  get hasLostItsGround(): boolean {
    return this.#failed.length > 0;
  }

  get title(): string {
    const [{ summary }, { tool }] = [this.job, this.#options];
    return summary.startsWith(tool) ? summary : `${tool} (${summary})`;
  }

  follow(step: Step): void {
    this.#ahead.push(step);
  }

  /** Waits for those ahead, unless they wait for the console. Says whether they do, so that this one can be asked early. */
  async isEarly(): Promise<boolean> {
    const isSlow = (step: Step): boolean => step.job.detached || step.job.waitsFor !== undefined;
    await this.#until(() => this.waitingFor.length === 0 || this.waitingFor.some(isSlow));
    const [first] = this.waitingFor;
    if (!first || this.#options.mayDetach) return first !== undefined;
    throw new PymcpError(
      'session_busy',
      `An earlier call has become the job ${first.job.id}, and is still running. Nothing was done.`,
      'Wait for it with get_job, then call again.',
    );
  }

  /** Resolves when it is its turn, or when there are more setbacks than `known`. */
  async wait(isAllowed: boolean, known = Infinity): Promise<void> {
    const isOver = (): boolean => this.waitingFor.length === 0 || this.setbacks.length > known;
    while (!isOver() && (await this.isEarly())) {
      const [first] = this.waitingFor;
      const words = isAllowed ? 'It has been allowed, and waits' : 'It waits';
      this.job.enter(
        'queued',
        `${words} for an earlier call, ${first?.title}${first?.job.id ? `, which is ${first.job.id}` : ''}.`,
      );
      await this.#until(() => isOver() || this.waitingFor[0] !== first);
    }
  }

  /** Aborted when there are more setbacks than `known`. */
  setbackAfter(known: number): AbortSignal {
    const controller = new AbortController();
    const isOver = (): boolean => this.hasBegun || this.job.state === 'ended';
    void this.#until(() => isOver() || this.setbacks.length > known).then(
      () => isOver() || controller.abort(),
      () => undefined,
    );
    return controller.signal;
  }

  begin(): void {
    [this.hasBegun, this.#wasParked] = [true, this.job.detached];
    this.#forget();
    this.job.enter('running');
  }

  get #isSettled(): boolean {
    return this.job.state === 'ended' || (this.#options.inBackground && this.hasBegun && this.job.isUnderWay);
  }

  get #failed(): Step[] {
    return this.#ahead.filter(({ job }) => job.outcome && job.outcome.status !== 'ok' && !job.dryRun);
  }

  /** Or each step would keep all before it in memory. */
  #forget(): void {
    [this.#ahead, this.#denied] = [[], []];
  }

  async #until(holds: () => boolean): Promise<void> {
    for (;;) {
      if (this.job.cancelled) throw new Abandoned();
      if (holds()) return;
      await Promise.race([this, ...this.#ahead].map(({ job }) => job.changed));
    }
  }
}
