import { shorten } from '../../base/text.ts';
import { within } from '../../base/waiting.ts';
import type { Session } from '../../sessions/session.ts';
import type { Call } from '../call.ts';
import type { Outcome } from '../outcome.ts';
import type { Operation } from '../pipeline.ts';
import type { Uses } from '../services.ts';
import { Job, type JobFields, type JobKind } from './job.ts';
import { queueOf } from './queue.ts';
import { type JobReport, reportOf, START, watchOutput } from './report.ts';

export interface JobSpec<Fields extends JobFields> {
  kind: JobKind;
  summary: string;
  /** How long the call waits before the work continues as a job. Work that is waited for to its end is listed at once. */
  waitSecs: number | undefined;
  /** It does not wait for the calls before it. */
  overtakes?: boolean;
  run: (job: Job, session: Session) => Promise<Outcome<Fields>>;
}

export type JobServices = Uses<'settings' | 'jobs' | 'events' | 'passedSecrets'>;

/** Begins the work, and answers with its outcome or, if it takes too long, with its job. */
export async function runAsJob<Fields extends JobFields>(
  call: Call,
  work: JobSpec<Fields>,
  services: JobServices,
): Promise<Outcome<Fields & JobReport>> {
  const { signal, profile, onWaiting } = call.caller;
  const usual = services.settings.wait_secs;
  const session = await call.session();
  const job = new Job<Fields>(work.kind, profile.principal, shorten(services.passedSecrets.mask(work.summary), 100));
  const cancel = (): void => job.cancel();
  if (signal.aborted) cancel();
  begin(call, session, job, work, services);
  signal.addEventListener('abort', cancel);
  const stopWatching = watchOutput(call, job, START, services);
  if (work.waitSecs === Infinity) {
    call.details.job_id = services.jobs.add(job);
    for (let said: string | undefined; job.state !== 'ended'; await job.changed)
      if (job.waitsFor && job.waitsFor !== said) onWaiting?.((said = job.waitsFor));
  } else await untilItIsTimeToAnswer(job, work.waitSecs ?? usual, usual);
  signal.removeEventListener('abort', cancel);
  stopWatching();
  if (!job.outcome) {
    call.details.job_id = services.jobs.add(job);
    job.detach();
  }
  return reportOf(call, job, START, services.passedSecrets);
}

/** For an operation that is quick. Where a person is asked, it has to keep its place, and may wait for hours. */
export function asJobIfAsked<Args, Fields>(
  operation: Operation<Args, Fields>,
  { overtakes = false } = {},
): Operation<Args, Fields> {
  return async (call, args, services) => {
    if (!call.gate.asksPerson || call.dryRun) return operation(call, args, services);
    const { path, packages } = args as { path?: string; packages?: string[] };
    const summary = [call.tool, path ?? [], packages ?? []].flat().join(' ');
    const run = (): Promise<Outcome<JobFields>> => operation(call, args, services) as Promise<Outcome<JobFields>>;
    // Such a call must not make the session that it is to delete.
    await call.session({ mustExist: overtakes });
    return runAsJob(call, { kind: 'approval', summary, waitSecs: 3600, overtakes, run }, services) as Promise<
      Outcome<Fields>
    >;
  };
}

function begin<Fields extends JobFields>(
  call: Call,
  session: Session,
  job: Job<Fields>,
  work: JobSpec<Fields>,
  { events, settings }: JobServices,
): void {
  const [queue, isCode] = [queueOf(session), work.kind === 'python' || work.kind === 'shell'];
  if (call.caller.triedBy && isCode) queue.addTrial(job);
  // A preview changes nothing, and a person's own undo or fork is not one of the agent's steps.
  if (
    call.gate.asksPerson &&
    !call.caller.triedBy &&
    !work.overtakes &&
    (isCode || !(call.dryRun || call.isByPerson))
  ) {
    const inBackground = work.waitSecs === 0 || work.waitSecs === Infinity;
    call.step = queue.addStep(job, {
      number: call.number,
      tool: call.tool,
      inBackground,
      mayDetach: settings.approvals.by === 'console',
    });
  }
  const release = session.retain();
  call.job = job;
  [job.session, job.inbox, job.dryRun] = [session.name, session.inbox, call.dryRun];
  queue.jobs.add(job);
  const finish = (outcome: Outcome<Fields>): void => {
    queue.remove(job);
    call.noteOutcome(outcome);
    job.notices.unshift(...call.takeSessionNotices(outcome));
    if (job.detached) job.notices.push(...call.notices.splice(0));
    job.finish(outcome);
    if (job.detached) events.emit('jobEnded', call.record, outcome.status);
    release();
  };
  void work.run(job, session).then(finish, (error: unknown) => finish(call.outcomeOf(error)));
}

/** The wait begins again after a person's answer. What would be refused is refused now, and not as a job. */
async function untilItIsTimeToAnswer(job: Job, waitSecs: number, usualSecs: number): Promise<void> {
  const isRunning = (): boolean => job.state === 'running';
  while (job.state !== 'ended' && job.waitsFor === undefined) {
    if (!isRunning()) await job.changed;
    else if (
      !(await within(
        waitSecs * 1000,
        job.until(() => !isRunning()),
      ))
    ) {
      await within(
        Math.max(0, usualSecs - waitSecs) * 1000,
        job.until(() => job.isUnderWay || !isRunning()),
      );
      if (isRunning()) return;
    }
  }
}
