import { shorten } from '../../base/text.ts';
import type { Call } from '../call.ts';
import { Job } from '../jobs/job.ts';
import type { Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';

/**
 * Runs a call that may come to wait for the console, which can take longer than any client waits. It then answers
 * `running`. Work that is a job anyway does that by itself, and any other becomes one here.
 */
export async function withParking<Fields>(
  call: Call,
  run: () => Promise<Outcome<Fields>>,
  { jobs }: Uses<'jobs'>,
): Promise<Outcome<Fields>> {
  const { caller } = call;
  const [given, own] = [caller.signal, new AbortController()];
  const abort = (): void => own.abort();
  // A request's signal also fires once it has been answered.
  caller.signal = own.signal;
  given.addEventListener('abort', abort);
  if (given.aborted) abort();
  const work = run();
  const outcome = await Promise.race([work, call.parkedWithoutJob]).finally(() =>
    given.removeEventListener('abort', abort),
  );
  if (outcome) return outcome;
  const job = new Job(
    'approval',
    caller.profile.principal,
    shorten(`${call.tool} ${(call.details.path as string | undefined) ?? ''}`.trim(), 100),
  );
  Object.assign(job, { session: call.opened?.name, onCancel: abort });
  call.standIn = job;
  call.details.job_id = jobs.add(job);
  job.detach();
  job.waiting = call.waiting;
  void call.finishAs(job, work);
  call.notices.push(call.waiting ?? '', 'Call get_job for the outcome, or cancel_job.');
  return { ...({ job_id: job.id } as unknown as Partial<Fields>), status: 'running' };
}
