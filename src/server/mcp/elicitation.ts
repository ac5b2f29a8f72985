import {
  type InputRequiredResult,
  inputRequired,
  inputResponse,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { stringifyExact } from '../../base/big-integers.ts';
import { PymcpError } from '../../base/errors.ts';
import { randomName } from '../../base/files.ts';
import { sha256 } from '../../base/text.ts';
import { deferred, type Deferred, within } from '../../base/waiting.ts';
import type { Approver } from '../../core/approval/approver.ts';
import type { Answer } from '../../core/outcome.ts';

/** A request that makes a tool call, or continues with one. */
export interface ToolRequest {
  context: ServerContext;
  waitMs: number;
  principal: string;
  /** The tool and its arguments. An answer counts only for the call that it was asked for. */
  subject: unknown;
}

/** Runs the call. `current` gives the request that waits for it now. */
export type Start = (approver: Approver, signal: AbortSignal, current: () => ServerContext) => Promise<Answer>;

type Elicited = { action: string; content?: Record<string, unknown> };

const OPEN_FOR_EACH = 100;
const KEY = 'confirmation';
const FORM = {
  type: 'object',
  properties: { confirm: { type: 'boolean', title: 'Go ahead', default: true } },
} as const;

/** Clients before 2026-07-28 are asked by a request of the server's. */
export function elicit({ context, waitMs }: ToolRequest): Approver {
  return async ({ text, signal }) => {
    const options = { timeout: waitMs, signal, relatedRequestId: context.mcpReq.id };
    const answer = await context.mcpReq
      .send({ method: 'elicitation/create', params: { message: text, requestedSchema: FORM } }, options)
      .catch(() => undefined);
    return judge(answer, waitMs);
  };
}

/** Later clients get the question as the result, and answer by calling again. The call waits here meanwhile. */
export class WaitingCalls {
  /** By request state. Each is good for one answer. */
  readonly #waiting = new Map<string, { principal: string; subject: string; call: WaitingCall }>();

  async serve(request: ToolRequest, start: Start): Promise<Answer | InputRequiredResult> {
    const earlier = this.#take(request);
    const call = earlier ?? new WaitingCall(request, start);
    const returned = earlier && inputResponse(request.context.mcpReq.inputResponses, KEY);
    call.answer(returned?.kind === 'elicit' ? returned : undefined);
    const next = await call.next(request.context);
    if (typeof next !== 'string') return next;
    return inputRequired({
      requestState: this.#keep(request, call),
      inputRequests: { [KEY]: inputRequired.elicit({ message: next, requestedSchema: FORM }) },
    });
  }

  #keep({ principal, subject }: ToolRequest, call: WaitingCall): string {
    const own = [...this.#waiting].filter(([, each]) => each.principal === principal);
    for (const [state, old] of own.slice(0, 1 - OPEN_FOR_EACH)) {
      this.#waiting.delete(state);
      old.call.answer(undefined);
    }
    const state = randomName(16);
    this.#waiting.set(state, { principal, subject: sha256(stringifyExact(subject)), call });
    return state;
  }

  #take({ context, principal, subject }: ToolRequest): WaitingCall | undefined {
    const state = context.mcpReq.requestState<string>() ?? '';
    const found = this.#waiting.get(state);
    if (found?.principal !== principal || found.subject !== sha256(stringifyExact(subject))) return undefined;
    this.#waiting.delete(state);
    return found.call;
  }
}

/** One call, across the requests that carry it. It is cancelled with the one that waits for it. */
class WaitingCall {
  readonly #gone = new AbortController();
  readonly #ended: Promise<Answer>;
  #context: ServerContext;
  #question = deferred<string>();
  #answer: Deferred<Elicited | undefined> | undefined;

  constructor({ context, waitMs }: ToolRequest, start: Start) {
    const approver: Approver = async ({ text, signal }) => {
      this.#answer = deferred();
      this.#question.resolve(text);
      this.#question = deferred();
      return judge(await within(waitMs, this.#answer.promise, signal), waitMs);
    };
    this.#context = context;
    this.#ended = start(approver, this.#gone.signal, () => this.#context);
  }

  /** To the question that is open, if one is. */
  answer(answer: Elicited | undefined): void {
    this.#answer?.resolve(answer);
  }

  /** Its next question, or its end. */
  async next(context: ServerContext): Promise<string | Answer> {
    const { signal } = context.mcpReq;
    const abort = (): void => this.#gone.abort();
    this.#context = context;
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    return Promise.race([this.#question.promise, this.#ended]).finally(() =>
      signal.removeEventListener('abort', abort),
    );
  }
}

function judge(answer: Elicited | undefined, waitMs: number): boolean {
  if (!answer)
    throw new PymcpError(
      'confirmation_unanswered',
      `The person did not answer within ${waitMs / 1000} s. Nothing was done.`,
    );
  if (answer.action === 'cancel')
    throw new PymcpError('confirmation_declined', 'The person dismissed the question. Nothing was done.');
  return answer.action === 'accept' && answer.content?.confirm !== false;
}
