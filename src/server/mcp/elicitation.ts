import {
  type InputRequiredResult,
  inputRequired,
  inputResponse,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { PymcpError } from '../../base/errors.ts';
import { randomName } from '../../base/files.ts';
import { sha256 } from '../../base/text.ts';
import type { Question, Result } from '../../tools/invoke.ts';

/** One tool call, which may have to be made several times: once more after each yes. */
export interface Exchange {
  context: ServerContext;
  era: 'legacy' | 'modern';
  canAsk: boolean;
  waitMs: number;
  principal: string;
  /** The tool and its arguments. An answer counts only for the call that it was asked for. */
  subject: unknown;
  attempt: (approved: Set<string>, session: string | undefined) => Promise<Result | Question>;
}

interface Open {
  principal: string;
  subject: string;
  question: Question;
  approved: Set<string>;
  deadline: number;
}

const OPEN_FOR_EACH = 100;
const KEY = 'confirmation';
const FORM = {
  type: 'object',
  properties: { confirm: { type: 'boolean', title: 'Go ahead', default: true } },
} as const;

/** Clients of 2026-07-28 answer by calling again. What they were asked is kept here, and is good for one answer. */
const open = new Map<string, Open>();

/** Makes the call, and puts its questions to the person. */
export async function converse(exchange: Exchange): Promise<Result | InputRequiredResult> {
  const earlier = takeOpen(exchange);
  const approved = earlier?.approved ?? new Set<string>();
  let question = earlier?.question;
  let refusal = earlier && judgeReturned(exchange, earlier);
  for (;;) {
    if (question && refusal) return question.refuse(refusal);
    if (question) approved.add(question.digest);
    const outcome = await exchange.attempt(approved, question?.session);
    if ('fields' in outcome) return outcome;
    question = outcome;
    if (!exchange.canAsk) {
      refusal = new PymcpError(
        'confirmation_unavailable',
        'The policy has a person confirm this, and the client cannot ask one. Nothing was done.',
      );
    } else if (exchange.era === 'modern') {
      return askByReturning(exchange, question, approved);
    } else {
      refusal = await askAndWait(exchange, question);
    }
  }
}

async function askAndWait({ context, waitMs }: Exchange, { text }: Question): Promise<PymcpError | undefined> {
  const options = { timeout: waitMs, signal: context.mcpReq.signal, relatedRequestId: context.mcpReq.id };
  const answer = await context.mcpReq
    .send({ method: 'elicitation/create', params: { message: text, requestedSchema: FORM } }, options)
    .catch(() => undefined);
  return judge(answer, waitMs);
}

function askByReturning(
  { principal, subject, waitMs }: Exchange,
  question: Question,
  approved: Set<string>,
): InputRequiredResult {
  const own = [...open].filter(([, each]) => each.principal === principal);
  for (const [old] of own.slice(0, 1 - OPEN_FOR_EACH)) open.delete(old);
  const requestState = randomName(16);
  open.set(requestState, {
    principal,
    subject: sha256(JSON.stringify(subject)),
    question,
    approved,
    deadline: Date.now() + waitMs,
  });
  return inputRequired({
    requestState,
    inputRequests: { [KEY]: inputRequired.elicit({ message: question.text, requestedSchema: FORM }) },
  });
}

function takeOpen({ context, principal, subject }: Exchange): Open | undefined {
  const state = open.size > 0 ? context.mcpReq.requestState<string>() : undefined;
  const found = state === undefined ? undefined : open.get(state);
  if (found?.principal !== principal || found.subject !== sha256(JSON.stringify(subject))) return undefined;
  open.delete(state ?? '');
  return found;
}

function judgeReturned({ context, waitMs }: Exchange, { deadline }: Open): PymcpError | undefined {
  const answer = inputResponse(context.mcpReq.inputResponses, KEY);
  return judge(answer.kind === 'elicit' && Date.now() <= deadline ? answer : undefined, waitMs);
}

function judge(
  answer: { action: string; content?: Record<string, unknown> } | undefined,
  waitMs: number,
): PymcpError | undefined {
  if (!answer)
    return new PymcpError(
      'confirmation_unanswered',
      `The person did not answer within ${waitMs / 1000} s. Nothing was done.`,
    );
  if (answer.action === 'accept' && answer.content?.confirm !== false) return undefined;
  return new PymcpError(
    'confirmation_declined',
    `The person ${answer.action === 'cancel' ? 'dismissed the question' : 'declined'}. Nothing was done.`,
  );
}
