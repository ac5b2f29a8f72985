import { listed, printable, shorten } from '../../base/text.ts';
import type { Secrets } from '../../telemetry/secrets.ts';
import { SHOWN_BYTES } from '../../sandbox/shown-bytes.ts';
import { RESTARTED } from '../../sessions/session.ts';
import type { Call } from '../call.ts';
import type { RunFields } from '../execution/run-outcome.ts';
import type { Outcome } from '../outcome.ts';
import type { TimelineEntry } from './entry.ts';
import type { Story } from './stored.ts';

const CODE_CHARACTERS = 20_000;
const OUTCOME_CHARACTERS = 200_000;

type Fields = Partial<RunFields> & { diff?: string; preview?: string };

/** What the timeline keeps of a call. With no outcome, it is still running. */
export function entryOf(
  call: Call,
  time: number,
  outcome: Outcome<Fields> | undefined,
  secrets: Secrets,
): TimelineEntry {
  const { id, tool, job, code, checkpoint, dryRun } = call;
  const path = call.details.path as string | undefined;
  const options = { final: outcome !== undefined, secrets };
  const [stdout, stderr] = job?.output.map((log, at) => log.read(0, SHOWN_BYTES[at] ?? 0, options).text) ?? [];
  const error = outcome?.status === 'failed' ? outcome.error.message : undefined;
  return secrets.maskAll({
    id,
    time,
    tool,
    via: call.caller.via,
    status: outcome?.status ?? (job?.waitsFor ? 'waiting' : 'running'),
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
    undoable:
      call.labelled && !dryRun && outcome !== undefined && (checkpoint !== undefined || outcome.status === 'ok'),
    images: outcome?.images,
    note: tool === 'run' && !stdout && !stderr ? 'Any output went straight to the command line.' : undefined,
  });
}

/** What the session's record keeps of it. */
export function storyOf(call: Call, entry: TimelineEntry, secrets: Secrets): Story {
  const { id, code, stdout, stderr, result, problem, diffs, changes, undoable: _, ...story } = entry;
  const job = call.job;
  const notices = job?.notices.filter((notice) => !notice.startsWith(RESTARTED));
  if (job?.outcome && 'result_json' in job.outcome && job.outcome.result_json !== undefined)
    notices?.push('Its `result_json` was not kept. `result` has the value as text.');
  if (job?.pictures.length) notices?.push('Its pictures were not kept. read_file shows any that `images` names.');
  const whole = job?.id && job.outcome ? secrets.maskAll({ ...job.outcome, notices }) : undefined;
  const outcome = whole && JSON.stringify({ ...whole, result_json: undefined });
  return {
    ref: id,
    story,
    output: {
      code: call.checkpoint === undefined ? code : undefined,
      stdout,
      stderr,
      result,
      problem,
      diffs,
      changes: call.dryRun ? changes : undefined,
      inputs: call.inputs,
      outcome: outcome && outcome.length <= OUTCOME_CHARACTERS ? outcome : undefined,
    },
  };
}

/** A line by which a person or a model can tell the session from others. */
export function lineAbout({ tool, code, path, changes }: TimelineEntry, withCode: boolean): string {
  const lines = withCode ? (code ?? '').slice(0, 2000).split('\n') : [];
  // Imports are much the same in every session.
  const telling = lines.filter((line) => !/^(import|from) [^;]*$/.test(line));
  const what = path ?? (telling.some((line) => line.trim()) ? telling : lines).join(' ');
  const files = [...(changes?.created ?? []), ...(changes?.modified ?? [])].filter((each) => each !== path);
  const said = [shorten(what.trim(), 100), files.length > 0 && `(wrote ${shorten(listed(files), 80)})`].filter(Boolean);
  return printable([said.length > 0 ? `${tool}:` : tool, ...said].join(' ').replace(/\s+/g, ' '));
}

/** A slice would keep the whole string alive. */
function copied(text: string): string {
  return Buffer.from(text).toString();
}
