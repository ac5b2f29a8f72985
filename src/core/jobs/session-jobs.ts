import type { Session } from '../../sessions/session.ts';
import { perSession } from '../per-session.ts';
import type { Job } from './job.ts';

/** A session's unfinished work, listed or not. It is cancelled when the session closes. */
export const jobsOf = perSession((session) => {
  const jobs = new Set<Job>();
  session.onClose(() => {
    for (const job of jobs) job.cancel();
  });
  return jobs;
});

export function runningIn(session: Session): Job[] {
  return [...jobsOf(session)].filter((job) => !job.suspended);
}
