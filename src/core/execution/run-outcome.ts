import { constants } from 'node:os';
import { type ErrorFields, PymcpError } from '../../base/errors.ts';
import { asOnScreen, formatBytes, listed, MB } from '../../base/text.ts';
import type { Changes, Ran, RunRequest, StopReason } from '../../sandbox/messages.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Reached } from '../../sessions/reach.ts';
import { type Session, whatRemains } from '../../sessions/session.ts';
import type { Job, JobFields } from '../jobs/job.ts';
import { ok, type Outcome, pictureOf } from '../outcome.ts';
import { encodingHint, hintsFor } from './hints.ts';
import { interpreterOf } from './interpreter.ts';

/** The circumstances in which a run has ended. */
export interface Ending {
  session: Session;
  sandbox: Sandbox;
  job: Job;
  kind: RunRequest['kind'];
  dryRun: boolean;
  /** The caller is a person, who needs no notice about tools or variables. */
  plain: boolean;
  timeoutSecs: number;
  began: number;
  reached?: Reached;
}

export interface RunFields extends JobFields {
  result?: string;
  result_json?: unknown;
  exception?: { type: string; message: string; traceback: string };
  exit_code: number;
  images: string[];
  outputs?: { path: string; mime_type: string }[];
  changes: Changes;
  reached?: Reached;
  diffs?: { path: string; diff: string }[];
  earlier_output?: string;
  state_lost: boolean;
  peak_memory_mb: number;
  /** The installer's, if dependencies could not be installed. */
  log?: string;
}

type Status =
  { status: 'raised' | 'timeout' | 'out_of_memory' | 'cancelled' } | { status: 'failed'; error: ErrorFields };

const NO_CHANGES: Changes = { created: [], modified: [], deleted: [], counts: { created: 0, modified: 0, deleted: 0 } };

export async function outcomeOfRun(ran: Ran, ending: Ending): Promise<Outcome<RunFields>> {
  const { session, job, kind } = ending;
  const { report } = ran;
  const exit = ran.exit ?? report.exit_code ?? 0;
  const stopped = ran.stopped ?? (exit !== 0 && (await ranOutOfMemory(ran, ending)) ? 'memory' : undefined);
  const interpreter = interpreterOf(session);
  interpreter.lingeringIn = ran.lingering ? ending.sandbox : undefined;
  const lasting = session.name !== undefined;
  const lostBefore = (kind === 'inline' && interpreter.takeLoss()) || ran.earlier_exit !== undefined;
  if (kind === 'inline' && mayGoUnread(job) && (lostBefore || ran.state_lost)) interpreter.markLost(job);
  job.notices.push(...explain(ran, stopped, ending), ...(ran.notices ?? []));
  job.pictures.push(...(ran.images ?? []).flatMap(({ data }) => pictureOf(data) ?? []));
  const { exception } = report;
  const fields: RunFields = {
    result: report.result,
    result_json: report.json,
    exception: exception && { type: exception.type, message: exception.message, traceback: exception.traceback },
    exit_code: exit < 0 ? 128 - exit : exit,
    images: lasting && !ending.dryRun ? (ran.images ?? []).map(({ path }) => path).filter(Boolean) : [],
    outputs:
      lasting && !ending.dryRun
        ? ran.outputs?.flatMap(({ path, mime_type }) => (path ? { path, mime_type } : []))
        : undefined,
    changes: ran.changes ?? NO_CHANGES,
    reached: ending.reached,
    diffs: ran.diffs,
    earlier_output: ran.earlier && asOnScreen(ran.earlier),
    state_lost: lasting && (ran.state_lost === true || lostBefore),
    duration_ms: Math.round(ran.ms * 10) / 10,
    peak_memory_mb: Math.round((Math.max(ran.peak_bytes, report.peak_bytes ?? 0) / MB) * 10) / 10,
    truncated: report.cut,
    output_path: lasting ? ran.output_path : undefined,
  };
  if (stopped) return { ...statusOf(stopped, ran.disk), ...fields };
  return exit === 0 ? ok(fields) : { status: 'raised', ...fields };
}

/** The whole sandbox has gone, in the middle of the run. */
export async function outcomeOfLoss(
  error: PymcpError,
  asked: StopReason | undefined,
  ending: Ending,
): Promise<Outcome<RunFields>> {
  const { session, sandbox, job } = ending;
  const stopped = asked ?? ((await sandbox.ranOutOfMemory(ending.began)) ? 'memory' : undefined);
  if (!mayGoUnread(job)) session.markLossReported(sandbox);
  if (stopped) job.notices.push(...stopNotice(stopped, ending));
  if (stopped && !ending.plain && session.name !== undefined)
    job.notices.push(
      session.deleted
        ? 'The session was deleted, with its files.'
        : `The sandbox ended. ${whatRemains(ending.sandbox)}`,
    );
  const status: Status = stopped ? statusOf(stopped, undefined) : { status: 'failed', error: error.fields };
  return { ...status, state_lost: true, reached: ending.reached, duration_ms: Date.now() - ending.began };
}

/** Nobody need collect a job's result, and a cancelled call has none. So the next call is told of a loss too. */
function mayGoUnread(job: Job): boolean {
  return job.detached || job.cancelled;
}

function statusOf(stopped: NonNullable<Ran['stopped']>, disk: string | undefined): Status {
  if (stopped !== 'disk') return { status: stopped === 'memory' ? 'out_of_memory' : stopped };
  return {
    status: 'failed',
    error: new PymcpError('disk_limit', `The code was stopped for writing too much. ${disk}`).fields,
  };
}

/** The kernel's killer leaves a plain exit code, so the engine is asked wherever it could have been at work. */
async function ranOutOfMemory({ report, exit, crowded }: Ran, { sandbox, kind, began }: Ending): Promise<boolean> {
  const raised = report.exception?.type ?? '';
  if (raised.endsWith('MemoryError')) return true;
  const died = kind !== 'shell' && report.peak_bytes === undefined;
  const childDied = crowded && (kind === 'shell' || /CalledProcessError|Broken/.test(raised));
  if (!(died || childDied || exit === 137 || exit === -9)) return false;
  // Where it cannot tell, this is the likely cause for a process that was killed while memory was short.
  return (
    (await sandbox.ranOutOfMemory(began)) ?? (crowded === true && (exit === 137 || exit === -9 || (died && exit === 1)))
  );
}

function stopNotice(stopped: Ran['stopped'], { session, timeoutSecs, plain }: Ending): string[] {
  if (stopped === 'timeout') {
    return [
      `Stopped at the timeout of ${timeoutSecs} s.${plain ? '' : ' For long work, raise `timeout_secs` and pass `background`.'}`,
    ];
  }
  const limit = session.profile.limits.memory_mb;
  return stopped === 'memory'
    ? [`Out of memory: the limit is ${limit} MB (PYMCP_MEMORY_MB). Work in smaller parts.`]
    : [];
}

function explain(ran: Ran, stopped: Ran['stopped'], ending: Ending): string[] {
  const notices = stopNotice(stopped, ending);
  const { type, message, module } = ran.report.exception ?? {};
  if (ran.room && (stopped === 'memory' || message?.includes('No space left'))) {
    const { memory, scratch } = ran.room;
    notices.push(
      `A dry run has less room than a real one: ${formatBytes(memory)} of memory and ${formatBytes(scratch)} for files.`,
    );
  }
  const said = [type, message, ...ending.job.output.map((log) => log.read(Math.max(0, log.total - 4000), 4000).text)];
  if (type || ran.exit || ending.job.output[1].total > 0)
    notices.push(...hintsFor(said.join('\n'), ending.session.access, ending.dryRun));
  if (ending.plain) return notices;
  if (ending.session.deleted) return [...notices, 'The session was deleted, with its files.'];
  if (ran.earlier_exit !== undefined)
    notices.push(`The interpreter had ended between calls, ${cause(ran.earlier_exit)}. ${whatRemains(ending.sandbox)}`);
  if (ran.state_lost)
    notices.push(
      `The interpreter ${stopped ? 'was killed' : `ended ${cause(ran.exit ?? 0)}`}. ${whatRemains(ending.sandbox)}`,
    );
  else if (!stopped && (ran.exit ?? 0) < 0) notices.push(`The process ended ${cause(ran.exit ?? 0)}.`);
  if (ran.report.undecodable) notices.push(encodingHint(Buffer.from(ran.report.undecodable, 'base64')));
  if (type === 'EOFError' && message?.includes('reading a line'))
    notices.push('The sandbox has no keyboard input. Pass the input as `stdin`.');
  if (module || type === 'ImportError' || type === 'ModuleNotFoundError') {
    notices.push('If a package is missing, call install_packages with its real name. Do not guess one.');
    if (interpreterOf(ending.session).predatesInstall)
      notices.push(
        'A library may have cached that it was missing before the install. If so, call reset_session with `keep_variables`.',
      );
  }
  notices.push(...shownNotices(ran, ending));
  if (ran.report.edited) {
    notices.push(
      `Edited since it was imported: ${ran.report.edited.join(', ')}. An import now loads your modules anew; older names keep the old code.`,
    );
  }
  if (ran.report.waiting_tasks && !ending.dryRun)
    notices.push(
      `${ran.report.waiting_tasks} asyncio task(s) are unfinished, and run only while a later call awaits. For work between calls, use a thread or a job.`,
    );
  if (type === 'RuntimeError' && message === 'no running event loop')
    notices.push('The event loop runs only in a call that has a top-level `await`. Add `await asyncio.sleep(0)`.');
  if (stopped === 'timeout' && ending.dryRun)
    notices.push(
      "A dry run has none of the session's other threads, so waiting for a pool from an earlier call never ends.",
    );
  if (ending.dryRun && isPartly(ran))
    notices.push(
      'This preview is cut: `changes` or `diffs` leaves some out. To see the rest, have the code print it in another dry run.',
    );
  const unshown = ran.images?.filter(({ data }) => data === '').length;
  if (unshown)
    notices.push(`${unshown} more picture(s) did not fit in this result. read_file shows each path in \`images\`.`);
  return notices;
}

/** src/guest/supervisor/history/preview.py gives ten diffs, and `changes.py` a hundred names of each kind. */
function isPartly({ changes = NO_CHANGES, diffs = [] }: Ran): boolean {
  const { created, modified } = changes.counts;
  return (
    (['created', 'modified', 'deleted'] as const).some(
      (kind) => changes[kind].length >= 100 && changes.counts[kind] > 100,
    ) ||
    (diffs.length >= 10 && created + modified > diffs.length)
  );
}

function shownNotices({ outputs = [], images, changes }: Ran, { session, dryRun }: Ending): string[] {
  const lasts = session.name !== undefined && !dryRun;
  const saved = [...(changes?.created ?? []), ...(changes?.modified ?? [])].filter((path) =>
    /\.(png|jpe?g|gif|webp|pdf)$/i.test(path),
  );
  const online = outputs.filter((each) => each.online).map(({ path }) => path);
  return [
    outputs.length > 0 &&
      (lasts
        ? 'The files in `outputs` have what was shown. export_file hands one to the user.'
        : 'The displayed outputs also produced files, which this kind of run does not keep.'),
    lasts && online.length > 0 && `These load parts from the web when they are opened: ${listed(online)}.`,
    lasts && !images && saved.length > 0 && `read_file shows what was saved: ${listed(saved)}.`,
  ].filter((notice) => typeof notice === 'string');
}

function cause(exit: number): string {
  const signal = Object.entries(constants.signals).find(([, number]) => number === -exit)?.[0];
  if (exit >= 0) return `with exit code ${exit}`;
  return `by the signal ${signal ?? -exit}${signal === 'SIGSEGV' ? ' (segmentation fault)' : ''}`;
}
