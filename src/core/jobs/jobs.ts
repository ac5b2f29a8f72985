import { randomName } from '../../base/files.ts';
import type { Job } from './job.ts';

export const FINISHED_KEPT = 50;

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

  find(principal: string, id: string): Job | undefined {
    return this.#byPrincipal.get(principal)?.get(id);
  }

  /** Newest first. */
  list(principal: string): Job[] {
    return [...(this.#byPrincipal.get(principal)?.values() ?? [])].reverse();
  }
}
