import { PymcpError } from '../../base/errors.ts';
import { randomName } from '../../base/files.ts';
import { shorten } from '../../base/text.ts';
import type { Job } from './job.ts';

const FINISHED_KEPT = 50;

/** The jobs of each principal: all that run, and the latest that have ended. */
export class Jobs {
  readonly #byPrincipal = new Map<string, Map<string, Job>>();

  add(job: Job): string {
    const id = (job.id ??= `job-${randomName(6)}`);
    const own = this.#byPrincipal.get(job.principal) ?? new Map<string, Job>();
    this.#byPrincipal.set(job.principal, own.set(id, job));
    const finished = [...own]
      .filter(([, each]) => each.finished)
      .sort(([, a], [, b]) => (a.finished ?? 0) - (b.finished ?? 0));
    for (const [old] of finished.slice(0, -FINISHED_KEPT)) own.delete(old);
    return id;
  }

  /** Another principal's job is as unknown as one that never was. */
  get(principal: string, id: string): Job {
    const job = this.#byPrincipal.get(principal)?.get(id);
    if (!job) throw new PymcpError('unknown_job', `There is no job "${shorten(id, 80)}".`);
    return job;
  }

  /** Newest first. */
  list(principal: string): Job[] {
    return [...(this.#byPrincipal.get(principal)?.values() ?? [])].reverse();
  }
}
