import type { ErrorFields, PymcpError } from '../base/errors.ts';
import { speltOut } from '../base/text.ts';
import { Call, type Caller, type CommonArguments, NeedsAnswer } from '../core/call.ts';
import type { Runtime } from '../core/core.ts';
import { failedOutcome, type Outcome, type Picture } from '../core/jobs/job.ts';
import { readArguments } from './arguments.ts';
import type { Tool } from './define.ts';

export interface Result {
  fields: Outcome;
  pictures: Picture[];
}

/** The person must be asked. After a yes, the call is made again in the same session. */
export interface Question {
  text: string;
  /** Of all that the question shows. A yes counts for this alone. */
  digest: string;
  session: string | undefined;
  /** Ends the call after any other answer. */
  refuse: (error: PymcpError) => Result;
}

/** All that happens around every handler: arguments, refusals, notices, masking, audit and metrics. */
export async function invoke(
  runtime: Runtime,
  caller: Caller,
  tool: Tool,
  given: Record<string, unknown>,
): Promise<Result | Question> {
  const began = performance.now();
  const common: CommonArguments = {};
  const call = new Call(runtime, caller, tool.name, common);
  try {
    const args = Object.assign(common, readArguments(tool, given));
    return conclude(call, { status: 'ok', ...(await tool.run(args, call)) }, began);
  } catch (error) {
    if (!(error instanceof NeedsAnswer)) return conclude(call, call.outcomeOf(error), began);
    const refuse = (why: PymcpError): Result => {
      runtime.audit.note(call.entry('confirmation', why.code.replace('confirmation_', ''), { question: error.digest }));
      return conclude(call, failedOutcome(why), began);
    };
    return { text: await call.word(error), digest: error.digest, session: call.opened?.name, refuse };
  } finally {
    call.end();
  }
}

/** Also for the command line's runs, which are no tool calls. */
export function conclude(call: Call, outcome: Outcome, began: number): Result {
  const { runtime, caller, opened, tool } = call;
  const { status } = outcome;
  const notices = [...(opened?.takeNotices() ?? []), ...call.notices];
  if (status === 'needs_confirmation')
    notices.push('Nothing was done. Call again with `dry_run: true` to see more, or `confirm: true` to go ahead.');
  const dry_run = call.dryRun || undefined;
  const all = {
    status,
    session: opened?.name,
    dry_run,
    ...(outcome as object),
    notices: notices.length > 0 ? [...new Set(notices)] : undefined,
  };
  const ms = performance.now() - began;
  // After the answer is on its way. What destroys is in the trail already, by the gate.
  setImmediate(() => {
    const error = (outcome.error as ErrorFields | undefined)?.code;
    runtime.audit.note(call.entry('call', status, { error, ms: Math.round(ms) }));
    runtime.metrics.countCall({ principal: caller.profile.principal, tool, status, ms });
  });
  const fields = runtime.passedSecrets.maskAll(wellFormed(all) as Outcome);
  if ('result_json' in fields) fields.result_json = runtime.passedSecrets.maskData(fields.result_json);
  // It is one of our own few words, whatever a secret may happen to be.
  fields.status = status;
  return { fields, pictures: call.pictures };
}

/** Also drops what is undefined. Python's strings can hold a lone surrogate, which some clients cannot parse. */
function wellFormed(value: unknown): unknown {
  if (typeof value === 'string') return speltOut(value);
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(wellFormed);
  const copy: Record<string, unknown> = {};
  for (const key of Object.keys(value)) {
    const item = wellFormed((value as Record<string, unknown>)[key]);
    // A Python dict can have this key, and an assignment would make its value the prototype.
    if (key === '__proto__') Object.defineProperty(copy, key, { value: item, enumerable: true });
    else if (item !== undefined) copy[key.toWellFormed()] = item;
  }
  return copy;
}
