import { PymcpError } from '../../base/errors.ts';
import { ignore } from '../../base/waiting.ts';
import { SHOWN_BYTES } from '../../sandbox/shown-bytes.ts';
import type { Secrets } from '../../telemetry/secrets.ts';
import type { Call } from '../call.ts';
import type { Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import type { Job, JobFields, JobKind } from './job.ts';

/** How much of stdout and of stderr the caller has seen. */
export type Cursor = readonly [number, number];

export const START: Cursor = [0, 0];
const PROGRESS_MS = 250;
const QUIET_TICKS = 20;

export function parseCursor(text: string): Cursor {
  const [, stdout, stderr] = /^(\d{1,15})\.(\d{1,15})$/.exec(text) ?? [];
  if (stdout && stderr) return [Number(stdout), Number(stderr)];
  throw new PymcpError(
    'invalid_argument',
    '`cursor` is not one that get_job gave.',
    'Pass a `next_cursor`, or leave it out.',
  );
}

export interface JobReport extends JobFields {
  stdout?: string;
  stderr?: string;
  log?: string;
  job_id?: string;
  next_cursor?: string;
}

/** The job as a result: its outcome or `running`, with its output from the cursor on. */
export function reportOf<Fields extends JobFields>(
  call: Call,
  job: Job<Fields>,
  from: Cursor,
  secrets: Secrets,
): Outcome<Fields & JobReport> {
  const options = { final: job.outcome !== undefined, secrets };
  const stdout = job.output[0].read(from[0], SHOWN_BYTES[0], options);
  const stderr = job.output[1].read(from[1], SHOWN_BYTES[1], options);
  const none: Partial<Fields> = {};
  const outcome: Outcome<Fields> = job.outcome ?? { ...none, status: 'running', duration_ms: Date.now() - job.started };
  const truncated = stdout.cut || stderr.cut || outcome.truncated === true;
  call.pictures.push(...job.pictures);
  call.notices.push(...job.notices);
  if (job.waitsFor) call.notices.push(job.waitsFor);
  job.isReported ||= job.outcome !== undefined && !call.caller.signal.aborted;
  if (!job.outcome)
    call.notices.push('It goes on as a job. Call get_job for more output and the outcome, or cancel_job.');
  // Its tool has none of the fields of a job.
  if (job.kind === 'approval') return { ...(job.outcome ?? { ...none, status: 'running' }), job_id: job.id };
  return Object.assign(streamsOf(job.kind, stdout.text, stderr.text), outcome, {
    truncated: truncated || undefined,
    output_path: truncated ? outcome.output_path : undefined,
    dry_run: job.dryRun || undefined,
    job_id: job.id,
    next_cursor: job.id && `${stdout.end}.${stderr.end}`,
  });
}

export function streamsOf(kind: JobKind, stdout: string, stderr: string): JobReport {
  return kind === 'python' || kind === 'shell' ? { stdout, stderr } : kind === 'install' ? { log: stdout } : {};
}

/** Emits new output as progress until the result is called. A silent job still shows that it lives. */
export function watchOutput(
  { caller }: Call,
  job: Job,
  from: Cursor,
  { events, passedSecrets }: Uses<'events' | 'passedSecrets'>,
): () => void {
  if (!caller.wantsProgress) return ignore;
  const seen = [...from];
  let quiet = 0;
  const timer = setInterval(() => {
    if (job.state === 'awaiting_approval') return;
    const parts = job.output.map((log, stream) => {
      const { text, end } = log.read(seen[stream] ?? 0, 2000, {
        final: false,
        secrets: passedSecrets,
      });
      seen[stream] = end;
      return text;
    });
    quiet = parts.some(Boolean) ? 0 : quiet + 1;
    if (quiet % QUIET_TICKS === 0)
      events.emit(
        'progress',
        caller,
        parts.join('') || `Running for ${Math.round((Date.now() - job.started) / 1000)} s.`,
      );
  }, PROGRESS_MS);
  return () => clearInterval(timer);
}
