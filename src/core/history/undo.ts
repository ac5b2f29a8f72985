import { PymcpError } from '../../base/errors.ts';
import { listed } from '../../base/text.ts';
import type { Changes, ReplyTo, VariableNames } from '../../sandbox/messages.ts';
import type { Session } from '../../sessions/session.ts';
import type { Call } from '../call.ts';
import { interpreterOf } from '../execution/interpreter.ts';
import { type JobServices, runAsJob } from '../jobs/as-job.ts';
import type { Job, JobFields } from '../jobs/job.ts';
import type { JobReport } from '../jobs/report.ts';
import { queueOf } from '../jobs/queue.ts';
import { ok, type Outcome } from '../outcome.ts';
import { packagesOf } from '../packages/session-packages.ts';
import { describeChanges, destruction, isCut } from '../previews.ts';

export interface UndoFields extends JobFields {
  changes: Changes;
  checkpoint: number;
  packages: { name: string; from?: string; to?: string }[];
  variables?: VariableNames;
  preview?: string;
}

export interface UndoArguments {
  checkpoint?: number;
  variables?: boolean;
  offset?: number;
  wait_secs?: number;
}

type Undone = ReplyTo<'undo'> & { variables?: VariableNames };

/** Gigabytes, on a slow disk. */
const UNDO_MS = 3600_000;

export function undo(
  call: Call,
  { checkpoint, variables, offset, wait_secs }: UndoArguments,
  services: JobServices,
): Promise<Outcome<UndoFields & JobReport>> {
  const summary = checkpoint ? `to checkpoint ${checkpoint}` : 'the last change';
  const run = (job: Job, session: Session): Promise<Outcome<UndoFields>> =>
    goBack(call, session, job, variables ? 'rewind' : 'undo', {
      checkpoint,
      offset: call.dryRun ? offset : undefined,
    });
  return runAsJob(call, { kind: 'undo', summary, waitSecs: wait_secs, run }, services);
}

/** Once it has begun, it goes on to its end: half an undo is no state that anyone asked for. */
async function goBack(
  call: Call,
  session: Session,
  job: Job,
  how: 'undo' | 'rewind',
  { checkpoint, offset }: UndoArguments,
): Promise<Outcome<UndoFields>> {
  // The guest has the words for it.
  const label = call.label('');
  const queue = queueOf(session);
  await call.gate.awaitTurn();
  const { sandbox, plan, preview } = await call.gate.pass(
    async () => {
      const sandbox = await session.sandbox();
      const running = queue.running.find((other) => other !== job);
      if (running)
        throw new PymcpError(
          'session_busy',
          `Undo is refused while ${running.id ? `the job ${running.id}` : 'another call'} runs in the session.`,
        );
      await queue.hold(job, 'interpreter');
      const plan = await sandbox.request(how, { label, checkpoint, offset, preview: true }, { deadlineMs: UNDO_MS });
      const subjects = [`${how} ${plan.checkpoint}`, ...(checkpoint ? [] : [how])];
      const shown = { subjects, digest: plan.digest };
      return { act: destruction(call), preview: describePlan(plan, offset), shown, sandbox, plan };
    },
    () => queue.release(job, 'interpreter'),
  );
  if (call.dryRun) return ok({ ...fieldsOf(plan), preview });
  job.markUnderWay();
  const done = await sandbox
    .request(how, { label, checkpoint: plan.checkpoint, preview: false }, { deadlineMs: UNDO_MS })
    .finally(() => packagesOf(session).changed());
  job.notices.push(...done.notices, ...(how === 'undo' ? ['Variables were not rewound.'] : []));
  if (how === 'rewind') interpreterOf(session).startedAnew();
  return ok(fieldsOf(done));
}

function fieldsOf({ changes, checkpoint, packages, variables }: Undone): UndoFields {
  return {
    changes,
    checkpoint,
    variables,
    packages: packages.map(([name, from, to]) => ({ name, from: from ?? undefined, to: to ?? undefined })),
  };
}

function describePlan(plan: Undone, offset = 0): string {
  const packages = plan.packages.map(([name, from, to]) => `${name} from ${from ?? 'none'} to ${to ?? 'none'}`);
  const steps = [...describeChanges(plan.changes), ...(packages.length > 0 ? [`change ${listed(packages)}`] : [])];
  if (plan.variables)
    steps.push(`start the interpreter anew with the variables of that time (${listed(plan.variables.kept) || 'none'})`);
  return [
    `Would go back to before checkpoint ${plan.checkpoint} (${plan.label}): ${steps.join('; ') || 'nothing differs'}.`,
    ...(isCut(plan.changes)
      ? [
          `That list is cut${offset > 0 ? `, and begins after the first ${offset}` : ''}. A dry run's \`changes\` names 100 of each kind, and with \`offset: ${offset + 100}\` the next.`,
        ]
      : []),
    ...plan.notices,
  ].join(' ');
}
