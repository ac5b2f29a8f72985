import { PymcpError } from '../base/errors.ts';
import { speltOut } from '../base/text.ts';
import type { Profile } from '../policy/profile.ts';
import type { Secrets } from '../telemetry/secrets.ts';
import { Call, type CallContext } from './call.ts';
import type { Caller, CommonArguments } from './caller.ts';
import { type Answer, errorCodeOf, type Outcome, type Result } from './outcome.ts';
import type { Services } from './services.ts';
import type { Timelines } from './timeline/timelines.ts';

/** One thing that pymcp does. It throws to fail. */
export type Operation<Args, Fields> = (call: Call, args: Args, services: Services) => Promise<Outcome<Fields>>;

export interface Invocation<Args, Fields> {
  caller: Caller;
  /** What the audit log, the metrics and a question call it. */
  name: string;
  operation: Operation<Args, Fields>;
  args: Args & CommonArguments;
}

export type PipelineContext = CallContext & Services & { timelines: Timelines };

const TRIAL_MS = 120_000;

/** All that happens around every operation, whichever way the call came in. It never throws. */
export async function runPipeline<Args, Fields>(
  context: PipelineContext,
  { caller, name, operation, args }: Invocation<Args, Fields>,
): Promise<Answer<Fields>> {
  const began = performance.now();
  const call = new Call(context, caller, name, args);
  const run = async (): Promise<Outcome<Fields>> => {
    try {
      authorise(caller.profile, args);
      return await operation(call, args, context);
    } catch (error) {
      return call.outcomeOf(error);
    }
  };
  if (call.gate.asksPerson && !caller.direct && !caller.triedBy)
    call.tryOut = (by) => runPipeline(context, trialOf({ caller, name, operation, args }, call, by.principal));
  const outcome = await run();
  if (!call.job) call.noteOutcome(outcome as Outcome);
  call.end();
  const end = { status: outcome.status, error: errorCodeOf(outcome), ms: performance.now() - began };
  // After the answer is on its way. What destroys is in the audit log already, by the gate.
  const answer = { result: masked(resultOf(call, outcome), context.passedSecrets), pictures: call.pictures };
  // What the call says from here on is for its job.
  call.notices.length = 0;
  setImmediate(() => {
    context.events.emit('callEnded', call.record, end);
    context.timelines.answered(call, answer);
  });
  return answer;
}

/** It never becomes a job, whose output the requester could read without any approval. */
function trialOf<Args, Fields>(
  { caller, args, ...rest }: Invocation<Args, Fields>,
  call: Call,
  triedBy: string,
): Invocation<Args, Fields> {
  const { profile, defaultSession } = caller;
  const signal = AbortSignal.timeout(TRIAL_MS);
  return {
    ...rest,
    caller: { profile, defaultSession, signal, triedBy, via: 'console', leavesNotices: true },
    args: { ...args, session: call.opened?.name, dry_run: true, background: false, wait_secs: 3600 },
  };
}

function authorise({ principal, operator }: Profile, { owner = principal }: CommonArguments): void {
  if (owner !== principal && !operator)
    throw new PymcpError('forbidden', "Only an operator may reach another principal's sessions.");
}

function resultOf<Fields>(call: Call, outcome: Outcome<Fields>): Result<Fields> {
  const notices = new Set([...call.takeSessionNotices(outcome), ...call.notices, ...call.takeInbox(outcome)]);
  if (outcome.status === 'needs_confirmation')
    notices.add('Nothing was done. Call again with `dry_run: true` to see more, or `confirm: true` to go ahead.');
  const first = { status: outcome.status, session: call.opened?.name, dry_run: call.dryRun || undefined };
  return Object.assign(first, outcome, { notices: notices.size > 0 ? [...notices] : undefined });
}

function masked<Fields>(result: Result<Fields>, secrets: Secrets): Result<Fields> {
  const shown = secrets.maskAll(wellFormed(result));
  if ('result_json' in shown) shown.result_json = secrets.maskData(shown.result_json);
  // It is one of our own few words, whatever a secret may happen to be.
  return Object.assign(shown, { status: result.status });
}

/** Also drops what is undefined. Python's strings can hold a lone surrogate, which some clients cannot parse. */
function wellFormed<T>(value: T): T;
function wellFormed(value: unknown): unknown {
  if (typeof value === 'string') return speltOut(value);
  if (typeof value !== 'object' || value === null || Buffer.isBuffer(value)) return value;
  if (Array.isArray(value)) return value.map(wellFormed);
  const copy: Record<string, unknown> = {};
  for (const [key, each] of Object.entries(value)) {
    const item: unknown = wellFormed(each);
    // A Python dict can have this key, and an assignment would make its value the prototype.
    if (key === '__proto__') Object.defineProperty(copy, key, { value: item, enumerable: true });
    else if (item !== undefined) copy[key.toWellFormed()] = item;
  }
  return copy;
}
