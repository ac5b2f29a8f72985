import { PymcpError } from '../../base/errors.ts';
import { ignore } from '../../base/waiting.ts';
import type { VariableNames } from '../../sandbox/messages.ts';
import type { Session } from '../../sessions/session.ts';
import type { Sessions } from '../../sessions/sessions.ts';
import type { Call } from '../call.ts';
import { newSessionName } from '../caller.ts';
import { type JobServices, runAsJob } from '../jobs/as-job.ts';
import type { Job, JobFields } from '../jobs/job.ts';
import type { JobReport } from '../jobs/report.ts';
import { queueOf } from '../jobs/queue.ts';
import { Abandoned, ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { storiesOf } from '../timeline/stories.ts';

export interface ForkFields extends JobFields {
  fork: string;
  variables: VariableNames;
}

export async function forkSession(
  call: Call,
  { name = 'new', wait_secs }: { name?: string; wait_secs?: number },
  services: JobServices & Uses<'sessions' | 'settings'>,
): Promise<Outcome<ForkFields & JobReport>> {
  if (Math.min(call.caller.profile.maxLive, services.settings.sessions.max) < 2)
    throw new PymcpError(
      'quota_exceeded',
      'A fork needs two sandboxes at once, and this caller may have one.',
      'Ask the operator to raise `max_live` or `sessions.max`.',
    );
  const fork = name === 'new' ? newSessionName() : name;
  call.details.fork = fork;
  const run = async (job: Job, source: Session): Promise<Outcome<ForkFields>> => {
    await call.gate.passInTurn(`Would copy the session to ${fork}.`);
    const running = queueOf(source).running.find((other) => other !== job);
    if (running)
      throw new PymcpError(
        'session_busy',
        `A fork is refused while ${running.id ? `the job ${running.id}` : 'another call'} runs in the session.`,
      );
    await queueOf(source).hold(job, 'interpreter');
    return ok({ fork, variables: await copyInto(await services.sessions(), source, fork, job) });
  };
  return runAsJob(call, { kind: 'fork', summary: `to ${fork}`, waitSecs: wait_secs, run }, services);
}

/** A fork that does not come about whole is deleted. */
async function copyInto(sessions: Sessions, source: Session, name: string, job: Job): Promise<VariableNames> {
  const from = await source.sandbox();
  const fork = await sessions.open(source.profile, name, { environment: source.environment, mustBeNew: true });
  const release = fork.retain();
  try {
    const [{ copyBetween }, to] = await Promise.all([import('../../sandbox/transfer.ts'), fork.sandbox()]);
    if (job.cancelled) throw new Abandoned();
    job.markUnderWay();
    storiesOf(source).send();
    const { variables, notices } = await copyBetween(from, to, job.signal);
    fork.noteWork(`fork_session: a copy of ${source.name}`);
    job.notices.push(...notices);
    return variables;
  } catch (error) {
    await sessions.stop(fork, { remove: true }).catch(ignore);
    throw job.cancelled ? new Abandoned() : error;
  } finally {
    release();
  }
}
