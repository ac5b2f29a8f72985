import type { Secrets } from '../../telemetry/secrets.ts';
import { SHOWN_BYTES } from '../../sandbox/shown-bytes.ts';
import type { Call } from '../call.ts';
import type { RunFields } from '../execution/run-outcome.ts';
import type { Outcome } from '../outcome.ts';
import type { TimelineEntry } from './entry.ts';

const CODE_CHARACTERS = 20_000;

type Fields = Partial<RunFields> & { diff?: string; preview?: string };

/** What the timeline keeps of a call. With no outcome, it is still running. */
export function entryOf(
  call: Call,
  time: number,
  outcome: Outcome<Fields> | undefined,
  secrets: Secrets,
): TimelineEntry {
  const { id, tool, job, code, step, dryRun } = call;
  const path = call.details.path as string | undefined;
  const options = { final: outcome !== undefined, secrets };
  const [stdout, stderr] = job?.output.map((log, at) => log.read(0, SHOWN_BYTES[at] ?? 0, options).text) ?? [];
  const error = outcome?.status === 'failed' ? outcome.error.message : undefined;
  return secrets.maskAll({
    id,
    time,
    tool,
    via: call.caller.via,
    status: outcome?.status ?? (call.waiting ? 'waiting' : 'running'),
    ms: outcome?.duration_ms ?? Date.now() - time,
    dry_run: dryRun,
    path,
    code:
      code && code.length > CODE_CHARACTERS
        ? `${copied(code.slice(0, CODE_CHARACTERS))}\n# [The rest is not shown.]`
        : code,
    stdout,
    stderr,
    result: outcome?.result,
    problem: outcome?.exception?.traceback ?? error ?? outcome?.preview,
    diffs: outcome?.diff ? [{ path: path ?? '', diff: outcome.diff }] : outcome?.diffs,
    changes: outcome?.changes,
    reached: outcome?.reached,
    outputs: outcome?.outputs,
    undoable: call.labelled && !dryRun && outcome !== undefined && (step !== undefined || outcome.status === 'ok'),
    step,
  });
}

/** A slice would keep the whole string alive. */
function copied(text: string): string {
  return Buffer.from(text).toString();
}
