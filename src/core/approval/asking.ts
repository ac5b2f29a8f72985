import { asPymcpError, PymcpError } from '../../base/errors.ts';
import type { CallRecord } from '../../telemetry/events.ts';
import type { Caller } from '../caller.ts';
import type { Job } from '../jobs/job.ts';
import { Abandoned } from '../outcome.ts';
import type { Uses } from '../services.ts';
import type { Approvals, Asking } from './approvals.ts';
import { inDialog, type LongQuestions, outline, READABLE_MS } from './long-questions.ts';
import type { Question } from './question.ts';

export interface AskingContext extends Uses<'settings' | 'passedSecrets' | 'events' | 'links'> {
  approvals: Approvals;
  questions: LongQuestions;
  closing: AbortSignal;
}

/** The call that has a question. */
export interface Asker {
  readonly caller: Caller;
  readonly record: CallRecord;
  readonly job: Job | undefined;
  readonly tryOut: Asking['tryOut'];
  /** It waits for the console, and so is to answer `running`. Returns what says that the wait is over. */
  park(notice: string): () => void;
}

/** As the audit trail has it. */
export interface Yes {
  by: 'person' | 'token';
  question: string;
  approver?: string;
  approver_name?: string;
}

type Verdict = Omit<Yes, 'question'> & { allow: boolean; reason?: string };
type Request = Omit<Asking, 'tryOut'>;

export function isAbandoned({ job, caller }: Asker): boolean {
  return job?.cancelled === true || (!job?.detached && caller.signal.aborted);
}

/** Throws unless the answer is yes. `ended` is given for a question of running code, and says that the code has gone. */
export async function requireYes(
  context: AskingContext,
  call: Asker,
  question: Question,
  digest: string,
  ended?: AbortSignal,
): Promise<Yes> {
  let decided = {};
  try {
    const { allow, reason, ...who } = await ask(context, call, question, digest, ended);
    if (allow) return { ...who, question: digest };
    decided = { ...who, reason };
    const said = reason ? ` Their reason: ${reason}` : '';
    throw new PymcpError(
      'confirmation_declined',
      `The ${who.approver ? 'approver' : 'person'} declined. Nothing was done.${said}`,
    );
  } catch (error) {
    const outcome = /^confirmation_(.+)/.exec(asPymcpError(error).code)?.[1] ?? 'unanswered';
    context.events.emit('approvalRefused', call.record, { question: digest, ...decided, outcome });
    throw error;
  }
}

async function ask(
  context: AskingContext,
  call: Asker,
  { heading, parts }: Question,
  digest: string,
  ended?: AbortSignal,
): Promise<Verdict> {
  const { caller, job, record } = call;
  const unwanted = new AbortController();
  const giveUp = (): void => unwanted.abort();
  const ends = [caller.signal, context.closing, ...(ended ? [ended] : [])];
  for (const signal of ends) signal.addEventListener('abort', giveUp);
  if (job && !ended) job.onCancel = giveUp;
  try {
    const { principal, session, tool } = record;
    const { signal } = unwanted;
    const request = { heading, parts: context.passedSecrets.maskAll(parts), principal, session, tool, digest, signal };
    const givenUp = new Promise<never>((_, reject) => signal.addEventListener('abort', () => reject(new Abandoned())));
    const inConsole = context.settings.approvals.by === 'console';
    if (job?.detached && !inConsole) {
      const late = 'The person has to be asked, and the call had by then become a job. Nothing was done.';
      throw new PymcpError('confirmation_unanswered', late, 'Call again, with a longer `wait_secs`.');
    }
    if (isAbandoned(call) || ends.some(({ aborted }) => aborted)) throw new Abandoned();
    return await Promise.race([
      givenUp,
      inConsole
        ? askConsole(context, call, request, ended ? undefined : call.tryOut)
        : askClient(context, caller, request),
    ]);
  } finally {
    for (const signal of ends) signal.removeEventListener('abort', giveUp);
    if (job && !ended) job.onCancel = undefined;
  }
}

async function askConsole(
  { approvals, events, settings }: AskingContext,
  call: Asker,
  request: Request,
  tryOut: Asking['tryOut'],
): Promise<Verdict> {
  let unpark: (() => void) | undefined;
  const decision = await approvals
    .ask({ ...request, origin: call.caller.origin, tryOut }, ({ link }) => {
      events.emit('approvalAsked', call.record, request.digest);
      unpark = call.park(
        `It waits for a person's approval in the console${call.caller.origin ? '' : ', which `pymcp console` starts'}: ${link}`,
      );
    })
    .finally(() => unpark?.());
  if (!decision)
    throw new PymcpError(
      'confirmation_unanswered',
      `Nobody decided in the console within ${settings.approvals.expire_secs} s. Nothing was done.`,
      'Ask the user to find an approver, then call again.',
    );
  const { allow, reason, by } = decision;
  return { allow, reason, by: 'person', approver: by.principal, approver_name: by.name };
}

async function askClient(context: AskingContext, caller: Caller, request: Request): Promise<Verdict> {
  if (!caller.approver) {
    throw new PymcpError(
      'confirmation_unavailable',
      'The policy has a person confirm this, and the client cannot ask one. Nothing was done.',
      caller.via === 'library' ? 'Pass an `approver` to createPymcp, or choose another policy.' : undefined,
    );
  }
  const text = inDialog(request) ?? outline(request, await publish(context, caller, request));
  if (request.signal.aborted) throw new Abandoned();
  // Whoever holds the token can answer a route's question.
  return {
    allow: (await caller.approver({ ...request, text })) === true,
    by: caller.direct && caller.via === 'http' ? 'token' : 'person',
  };
}

/** Returns where the person can read the whole of it. */
async function publish(
  { questions, links }: AskingContext,
  { profile, origin }: Caller,
  question: Question,
): Promise<string> {
  const file = await questions.save(profile.principal, question);
  const link = { principal: profile.principal, expires: Date.now() + READABLE_MS, question: file };
  return origin ? `${origin}/links/${links.add(link)}/question.txt` : file;
}
