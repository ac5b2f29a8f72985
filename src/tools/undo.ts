import { z } from 'zod';
import { PymcpError } from '../base/errors.ts';
import { DEFAULT_WAIT_SECS, runAsJob } from '../core/jobs/as-job.ts';
import type { Call } from '../core/call.ts';
import type { ReplyTo } from '../sandbox/messages.ts';
import type { Job, Outcome } from '../core/jobs/job.ts';
import type { Session } from '../sessions/session.ts';
import { defineTool } from './define.ts';
import { asJob, changes, gated, inSession, waitSecs } from './fields.ts';
import { describeChanges, listed } from '../core/previews.ts';

const version = z.string().optional();
/** Gigabytes, on a slow disk. */
const UNDO_MS = 3600_000;

export const undoFields = {
  checkpoint: z.int().min(1).describe('The number of the one that was restored.'),
  packages: z.array(z.object({ name: z.string(), from: version, to: version })),
};

export const undo = defineTool({
  name: 'undo',
  title: 'Undo changes to files and packages',
  description:
    'Puts files and packages back as they were before the last call that changed them, or before any checkpoint of inspect_session. ' +
    'It does not rewind variables. It needs `confirm`, and a second undo reverses the first. If a job is running, wait for it or cancel it. After `running`, call get_job.',
  effect: 'destroys',
  idempotent: false,
  input: {
    checkpoint: z.int().min(1).optional().describe('Its number. Default: the last change.'),
    wait_secs: waitSecs(`${DEFAULT_WAIT_SECS}`),
    ...inSession,
    ...gated,
  },
  output: { changes, ...undoFields, ...asJob },
  run: ({ checkpoint, wait_secs = DEFAULT_WAIT_SECS }, call) =>
    runAsJob(call, {
      kind: 'undo',
      summary: checkpoint ? `to checkpoint ${checkpoint}` : 'the last change',
      waitSecs: wait_secs,
      run: (job, session) => goBack(call, session, job, checkpoint).finally(() => session.interpreter.leave(job)),
    }),
});

/** Once it has begun, it goes on to its end: half an undo is no state that anyone asked for. */
async function goBack(call: Call, session: Session, job: Job, checkpoint: number | undefined): Promise<Outcome> {
  const sandbox = await session.sandbox();
  const running = [...session.jobs].find((other) => other !== job);
  if (running)
    throw new PymcpError(
      'session_busy',
      `Undo is refused while ${running.id ? `the job ${running.id}` : 'another call'} runs in the session.`,
    );
  await session.interpreter.take(job);
  const plan = await sandbox.call('undo', { checkpoint, preview: true }, { deadlineMs: UNDO_MS });
  if (job.cancelled) return { status: 'cancelled' };
  const preview = describePlan(plan);
  call.gate({ kind: 'files', destructive: true, dryRun: call.dryRun }, preview);
  if (call.dryRun) return { status: 'ok', ...fieldsOf(plan), preview };
  job.markUnderWay();
  const done = await sandbox
    .call('undo', { checkpoint: plan.checkpoint, preview: false }, { deadlineMs: UNDO_MS })
    .finally(() => session.satisfied.clear());
  job.notices.push(...done.notices, 'Variables were not rewound.');
  return { status: 'ok', ...fieldsOf(done) };
}

function fieldsOf({ changes, checkpoint, packages }: ReplyTo<'undo'>) {
  return {
    changes,
    checkpoint,
    packages: packages.map(([name, from, to]) => ({ name, from: from ?? undefined, to: to ?? undefined })),
  };
}

function describePlan(plan: ReplyTo<'undo'>): string {
  const packages = plan.packages.map(([name, from, to]) => `${name} from ${from ?? 'none'} to ${to ?? 'none'}`);
  const steps = [...describeChanges(plan.changes), ...(packages.length > 0 ? [`change ${listed(packages)}`] : [])];
  return [
    `Would go back to before checkpoint ${plan.checkpoint} (${plan.label}): ${steps.join('; ') || 'nothing differs'}.`,
    ...plan.notices,
  ].join(' ');
}
