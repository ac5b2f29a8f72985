import { asPymcpError, PymcpError } from '../../base/errors.ts';
import { shorten } from '../../base/text.ts';
import type { Audit } from '../../telemetry/audit.ts';
import type { GatedCall } from './gated-call.ts';
import type { Caller } from '../caller.ts';
import { queueOf } from '../jobs/queue.ts';
import { Abandoned } from '../outcome.ts';
import type { Uses } from '../services.ts';
import type { Approvals } from './approvals.ts';
import type { ApprovalRequest } from './approver.ts';
import { inDialog, type LongQuestions, outline, READABLE_MS } from './long-questions.ts';
import { digestOf, type Question } from './question.ts';

export interface AskingContext extends Uses<'settings' | 'passedSecrets' | 'events' | 'links'> {
  approvals: Approvals;
  questions: LongQuestions;
  audit: Audit;
  closing: AbortSignal;
}

interface Circumstances {
  /** Aborted when this question is no longer wanted, though its call continues. */
  unwanted?: AbortSignal;
  /** Given for a question of running code: what it is about, for the audit log. */
  details?: object;
}

interface Verdict {
  allow: boolean;
  by: 'person' | 'token';
  approver?: string;
  approver_name?: string;
  reason?: string;
}

type Request = Omit<ApprovalRequest, 'text'>;

/** Throws unless the answer is yes. Either way the audit log has the answer. */
export async function requireYes(
  context: AskingContext,
  call: GatedCall,
  question: Question,
  circumstances: Circumstances,
): Promise<void> {
  const asked = { ...circumstances.details, question: digestOf(question) };
  const { allow, reason, ...who } = await ask(context, call, question, asked.question, circumstances).catch(
    (error: unknown) => {
      const outcome = /^confirmation_(.+)/.exec(asPymcpError(error).code)?.[1] ?? 'unanswered';
      context.events.emit('approvalRefused', call.record, {
        ...asked,
        outcome: error instanceof Abandoned ? 'withdrawn' : outcome,
      });
      throw error;
    },
  );
  const decided = { ...asked, ...who, ...whatWasDecided(context, call, question) };
  if (!allow) {
    context.events.emit('approvalRefused', call.record, { ...decided, reason, outcome: 'declined' });
    const refusal = who.approver ? 'The approver denied it.' : 'The person declined.';
    throw new PymcpError(
      'confirmation_declined',
      `${refusal} Nothing was done.${reason ? ` Their reason: ${reason}` : ''}`,
    );
  }
  context.audit.require({ event: 'confirmation', ...call.record, ...decided, outcome: 'allowed' });
  // So that the line for its end says so too.
  if (who.approver) Object.assign(call.details, { approver: who.approver, approver_name: who.approver_name });
}

function whatWasDecided(
  { settings: { audit, approvals } }: AskingContext,
  call: GatedCall,
  { parts }: Question,
): object {
  const kept = audit.code ?? (approvals.by === 'console' ? 'approved' : 'hash');
  const effect = parts.find(({ title }) => title === 'Effect')?.text ?? '';
  const shown = parts.filter(({ title }) => /^(Files that tools|Before this)/.test(title)).map(({ text }) => text);
  const files = shorten(shown.join('\n'), 100_000) || undefined;
  return kept === 'hash' ? {} : { effect: shorten(effect, 4000), code: call.code, files };
}

async function ask(
  context: AskingContext,
  call: GatedCall,
  { heading, parts }: Question,
  digest: string,
  { unwanted, details }: Circumstances,
): Promise<Verdict> {
  const { caller, job, record, opened } = call;
  const inConsole = context.settings.approvals.by === 'console';
  if (job?.detached && !inConsole) {
    const late = 'The person has to be asked, and the call had by then become a job. Nothing was done.';
    throw new PymcpError('confirmation_unanswered', late, 'Call again, with a longer `wait_secs`.');
  }
  const ends = [call.signal, context.closing, unwanted, opened && queueOf(opened).closed].filter(
    (each) => each !== undefined,
  );
  if (ends.some(({ aborted }) => aborted)) throw new Abandoned();
  const ended = new AbortController();
  const [{ signal }, end] = [ended, (): void => ended.abort()];
  for (const each of ends) each.addEventListener('abort', end);
  try {
    const { principal, session, tool } = record;
    const shown = context.passedSecrets.maskAll(parts.map(({ title, text }) => ({ title, text })));
    const request = { heading, parts: shown, principal, session, tool, digest, signal };
    const givenUp = new Promise<never>((_, reject) => signal.addEventListener('abort', () => reject(new Abandoned())));
    job?.enter('awaiting_approval');
    return await Promise.race([
      givenUp,
      inConsole ? askConsole(context, call, request, !details) : askClient(context, caller, request),
    ]);
  } finally {
    for (const each of ends) each.removeEventListener('abort', end);
  }
}

async function askConsole(
  { approvals, events, settings }: AskingContext,
  call: GatedCall,
  request: Request,
  canTry: boolean,
): Promise<Verdict> {
  const { caller, job, id, step } = call;
  const asking = { ...request, origin: caller.origin, tryOut: canTry ? call.tryOut : undefined, call: id, job, step };
  const decision = await approvals.ask(asking, ({ link }) => {
    const notice = `It waits for a person's approval in the console${caller.origin ? '' : ', which `pymcp console` starts'}: ${link}`;
    events.emit('approvalAsked', call.record, request.digest);
    if (job) job.enter('awaiting_approval', notice);
    else caller.onWaiting?.(notice);
  });
  if (!decision)
    throw new PymcpError(
      'confirmation_unanswered',
      `Nobody decided in the console within ${settings.approvals.expire_secs} s. Nothing was done.`,
      'Ask the user to find an approver, then call again.',
    );
  if (decision.allow) job?.enter(job.state, 'It has been allowed, and is about to run.');
  const { allow, reason, by } = decision;
  return { allow, reason, by: 'person', approver: by.principal, approver_name: by.name };
}

async function askClient(context: AskingContext, caller: Caller, request: Request): Promise<Verdict> {
  if (!caller.approver) {
    throw new PymcpError(
      'confirmation_unavailable',
      'The policy requires a person to confirm this, and the client cannot ask one. Nothing was done.',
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
