import { shorten } from '../../base/text.ts';
import { within } from '../../base/waiting.ts';
import type { Session } from '../../sessions/session.ts';
import type { Events } from '../../telemetry/events.ts';
import type { Call } from '../call.ts';
import type { Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { Job, type JobFields, type JobKind } from './job.ts';
import { type JobReport, reportOf, START, watchOutput } from './report.ts';
import { jobsOf } from './session-jobs.ts';

export interface Work<Fields extends JobFields> {
  kind: JobKind;
  summary: string;
  /** How long the call waits before the work goes on as a job. Work that is waited for to its end is listed at once. */
  waitSecs: number | undefined;
  run: (job: Job, session: Session) => Promise<Outcome<Fields>>;
}

export type JobServices = Uses<'settings' | 'jobs' | 'events' | 'passedSecrets'>;

/** Begins the work, and answers with its outcome or, if it takes too long, with its job. */
export async function runAsJob<Fields extends JobFields>(
  call: Call,
  work: Work<Fields>,
  services: JobServices,
): Promise<Outcome<Fields & JobReport>> {
  const { signal, profile } = call.caller;
  const usual = services.settings.wait_secs;
  const session = await call.session();
  const job = new Job<Fields>(work.kind, profile.principal, shorten(services.passedSecrets.mask(work.summary), 100));
  const cancel = (): void => job.cancel();
  if (signal.aborted) cancel();
  signal.addEventListener('abort', cancel);
  const stopWatching = watchOutput(call, job, START, services);
  if (work.waitSecs === Infinity) call.details.job_id = services.jobs.add(job);
  begin(call, session, job, work, services.events);
  await (work.waitSecs === Infinity
    ? job.done
    : Promise.race([job.parked, waitFor(job, work.waitSecs ?? usual, usual)]));
  signal.removeEventListener('abort', cancel);
  stopWatching();
  if (!job.outcome) {
    call.details.job_id = services.jobs.add(job);
    job.detach();
  }
  return reportOf(call, job, START, services.passedSecrets);
}

function begin<Fields extends JobFields>(
  call: Call,
  session: Session,
  job: Job<Fields>,
  work: Work<Fields>,
  events: Events,
): void {
  const release = session.retain();
  call.job = job;
  [job.session, job.inbox] = [session.name, session.inbox];
  job.dryRun = call.dryRun;
  jobsOf(session).add(job);
  const finish = (outcome: Outcome<Fields>): void => {
    jobsOf(session).delete(job);
    job.notices.unshift(...call.takeSessionNotices(outcome));
    job.finish(outcome);
    if (job.detached) events.emit('jobEnded', call.record, outcome.status);
    release();
  };
  void work.run(job, session).then(finish, (error: unknown) => finish(call.outcomeOf(error)));
}

/** The wait begins anew after a person's answer. What would be refused is refused now, and not as a job. */
async function waitFor(job: Job, waitSecs: number, usualSecs: number): Promise<void> {
  for (let since = -1; !job.outcome && !job.detached && since < job.resumed; ) {
    since = job.resumed;
    const left = (ms: number): number => Math.max(0, since + ms - performance.now());
    if (await within(left(waitSecs * 1000), job.done)) return;
    await within(left(usualSecs * 1000), job.underWay);
    await job.question;
  }
}
