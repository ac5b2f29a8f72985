import { PymcpError } from '../../base/errors.ts';
import type { Job, Lock } from './job.ts';

/** Something that one job at a time may use. Calls wait for it in order, but never behind a job. */
export class JobMutex implements Lock {
  readonly #what: string;
  readonly #line: Job[] = [];
  readonly #waiting: ((value: unknown) => void)[] = [];

  constructor(what: string) {
    this.#what = what;
  }

  /** Resolves when the job has it, until `leave`, or is cancelled. */
  async take(job: Job): Promise<void> {
    this.#line.push(job);
    job.locks.add(this);
    for (let first = this.#line[0]; first && first !== job && !job.cancelled; first = this.#line[0]) {
      if (first.detached && !job.detached) {
        const hint = `Wait for it with get_job or stop it with cancel_job. File tools, and mode "subprocess", work meanwhile.`;
        throw new PymcpError('session_busy', `The job ${first.id} is using ${this.#what}.`, hint);
      }
      const ahead = first;
      await new Promise<unknown>((resolve) => {
        job.onCancel = () => resolve(undefined);
        this.#waiting.push(resolve);
        if (!ahead.detached) void ahead.released.then(resolve);
      });
    }
  }

  leave(job: Job): void {
    job.locks.delete(this);
    const index = this.#line.indexOf(job);
    if (index >= 0) this.#line.splice(index, 1);
    for (const wake of this.#waiting.splice(0)) wake(undefined);
  }
}
