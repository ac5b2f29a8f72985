import { weakMemo } from '../../base/weak-memo.ts';
import type { Session } from '../../sessions/session.ts';
import { PymcpError } from '../../base/errors.ts';
import { deferred } from '../../base/waiting.ts';
import { Abandoned } from '../outcome.ts';
import type { Job } from './job.ts';
import { Step, type StepOptions } from './step.ts';

/** What one job at a time may use. */
export type Resource = 'interpreter' | 'packages';

const MAX_STEPS = 100;

/** A session's unfinished jobs, and the order in which they may continue. All are cancelled when the session closes. */
class Queue {
  readonly jobs = new Set<Job>();
  /** Those that are an approver's dry runs. */
  readonly trials = new Set<Job>();
  /** Counts the changes to files that no step has announced, such as uploads. */
  unplannedWrites = 0;
  readonly #closed = new AbortController();
  readonly #lines: Record<Resource, Job[]> = { interpreter: [], packages: [] };
  #released = deferred();
  #steps: Step[] = [];

  /** Those that are at work, and not only waiting or writing one file. */
  get running(): Job[] {
    return [...this.jobs].filter(
      ({ kind, state, isUnderWay }) => kind !== 'approval' && (state === 'running' || isUnderWay),
    );
  }

  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /** Puts a job behind those that were sent before it. That is needed where a person's answers come in any order. */
  addStep(job: Job, options: StepOptions): Step {
    const lastBegun = this.#steps.findLastIndex((step) => step.hasBegun);
    this.#steps = this.#steps.filter((step, index) => step.holdsUp || (step.isUnseenDenial && index > lastBegun));
    if (this.#steps.filter((step) => step.holdsUp).length >= MAX_STEPS)
      throw new PymcpError(
        'rate_limited',
        `${MAX_STEPS} calls wait in this session already. Nothing was done.`,
        'Wait for those, or cancel some with cancel_job.',
      );
    // One that was sent later may have come here first, with less to check on the way.
    const later = this.#steps.filter((each) => each.number > options.number && each.holdsUp && !each.hasBegun);
    const earlier = this.#steps.filter((each) => !later.includes(each));
    const step = new Step(job, earlier, options);
    for (const each of later) each.follow(step);
    this.#steps = [...earlier, step, ...later];
    return step;
  }

  addTrial(job: Job): void {
    if (this.running.length > 0)
      throw new PymcpError('session_busy', 'Code is running in that session. Try the dry run when it has ended.');
    this.trials.add(job);
  }

  /** A call waits for another call, but never for a job, which may run for hours. */
  requireFree(job: Job, resource: Resource): void {
    const [first] = this.#lines[resource];
    if (!first?.detached || job.detached) return;
    const hint = `Wait for it with get_job or stop it with cancel_job. File tools, and mode "subprocess", work meanwhile.`;
    throw new PymcpError('session_busy', `The job ${first.id} is using the session's ${resource}.`, hint);
  }

  /** Resolves when the job has it, until it is released or ends. */
  async hold(job: Job, resource: Resource): Promise<void> {
    const line = this.#lines[resource];
    if (!line.includes(job)) line.push(job);
    try {
      for (let first = line[0]; first && first !== job; first = line[0]) {
        if (job.cancelled) throw new Abandoned();
        this.requireFree(job, resource);
        await Promise.race([first.changed, job.changed, this.#released.promise]);
      }
    } catch (error) {
      this.release(job, resource);
      throw error;
    }
  }

  release(job: Job, resource: Resource): void {
    const index = this.#lines[resource].indexOf(job);
    if (index < 0) return;
    this.#lines[resource].splice(index, 1);
    this.#released.resolve();
    this.#released = deferred();
  }

  remove(job: Job): void {
    this.jobs.delete(job);
    this.trials.delete(job);
    this.release(job, 'interpreter');
    this.release(job, 'packages');
  }

  close(): void {
    for (const job of this.jobs) job.cancel();
    this.#closed.abort();
  }
}

export const queueOf = weakMemo((session: Session) => {
  const queue = new Queue();
  session.onClose(() => queue.close());
  return queue;
});
