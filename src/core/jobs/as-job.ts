import { PymcpError } from '../../base/errors.ts';
import { shorten } from '../../base/text.ts';
import { within } from '../../base/waiting.ts';
import { type Call, NeedsAnswer } from '../call.ts';
import { failedOutcome, Job, type JobKind, type Outcome } from './job.ts';
import type { Session } from '../../sessions/session.ts';
import { reportOf, START, watchOutput } from './report.ts';

/** Desktop clients give up on a call at 60 s. */
export const DEFAULT_WAIT_SECS = 45;

export interface Work {
  kind: JobKind;
  summary: string;
  /** How long the call waits before the work goes on as a job. */
  waitSecs: number;
  run: (job: Job, session: Session) => Promise<Outcome>;
}

/** Begins the work, and answers with its outcome or, if it takes too long, with its job. */
export async function runAsJob(call: Call, work: Work): Promise<Outcome> {
  const { caller, runtime } = call;
  const session = await call.session();
  const job = new Job(work.kind, caller.profile.principal, shorten(runtime.passedSecrets.mask(work.summary), 100));
  const cancel = (): void => job.cancel();
  if (caller.signal.aborted) cancel();
  caller.signal.addEventListener('abort', cancel);
  const stopWatching = watchOutput(call, job);
  const question = begin(call, session, job, work);
  const waitMs = work.waitSecs * 1000;
  if (waitMs === Infinity) await job.done;
  // What would be refused is refused now, and not as a job.
  else if (!(await within(waitMs, job.done)))
    await within(Math.max(0, DEFAULT_WAIT_SECS * 1000 - waitMs), job.underWay);
  caller.signal.removeEventListener('abort', cancel);
  stopWatching();
  if (question.asked) throw question.asked;
  if (!job.outcome) call.details.job_id = runtime.jobs.add(job);
  return reportOf(call, job, START);
}

function begin(call: Call, session: Session, job: Job, work: Work): { asked?: NeedsAnswer } {
  const question: { asked?: NeedsAnswer } = {};
  const release = session.retain();
  job.session = session.name;
  session.jobs.add(job);
  const refuse = (error: unknown): Outcome => {
    if (!(error instanceof NeedsAnswer)) return call.outcomeOf(error);
    question.asked = error;
    const late = 'The person has to be asked, and the call had by then become a job. Nothing was done.';
    return failedOutcome(new PymcpError('confirmation_unanswered', late, 'Call again, with a longer `wait_secs`.'));
  };
  const finish = (outcome: Outcome): void => {
    session.jobs.delete(job);
    if (!question.asked) job.notices.unshift(...session.takeNotices());
    job.finish(call.dryRun ? { ...outcome, dry_run: true } : outcome);
    if (job.id) call.runtime.audit.note(call.entry('call', outcome.status));
    release();
  };
  void work.run(job, session).catch(refuse).then(finish);
  return question;
}
