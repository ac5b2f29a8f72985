import { messageOf, PymcpError } from '../../base/errors.ts';
import { listed, MB, sha256, shorten } from '../../base/text.ts';
import type { GuardedPath } from '../../fs-guard/path.ts';
import { takeIn } from '../../sandbox/baseline.ts';
import type { Changes } from '../../sandbox/messages.ts';
import { HostTree } from '../../shares/host-tree.ts';
import { notShown, readablePatch, renameLines } from '../../shares/patch.ts';
import { chainOf, isInside, joined, parentOf } from '../../shares/paths.ts';
import type { Skipped } from '../../shares/host-entry.ts';
import { isSame } from '../../shares/entry.ts';
import { partsOf } from '../approval/parts.ts';
import type { Part } from '../approval/question.ts';
import type { Plan } from '../approval/shown-plans.ts';
import type { Call } from '../call.ts';
import { type JobServices, runAsJob } from '../jobs/as-job.ts';
import type { Job, JobFields } from '../jobs/job.ts';
import type { JobReport } from '../jobs/report.ts';
import { ok, type Outcome } from '../outcome.ts';
import { describeChanges, destruction, isCut, labelOf } from '../previews.ts';
import type { Uses } from '../services.ts';
import { type ApplyPlan, planApply } from './apply-plan.ts';
import { changesOf, conflictIn, fromHost, notTakenIn, requireOrigin, requireWritable } from './destination.ts';
import { type Edit, withRenames } from './renames.ts';
import { SessionChanges } from './session-changes.ts';

export interface ApplyFields extends JobFields {
  changes: Changes;
  diffs?: { path: string; diff: string }[];
  skipped?: Skipped[];
  conflicts?: string[];
  preview?: string;
}

type ApplyServices = JobServices & Uses<'writeBacks'>;

/** Characters of diffs, for a model and for a person's question. */
const [SHOWN, ASKED] = [16_000, 8 * MB];
const LISTED = 100;
const CUT = '`pymcp diff` has all of a file of up to 16 MB.';

export async function applyChanges(
  call: Call,
  args: { path: string },
  services: ApplyServices,
): Promise<Outcome<ApplyFields & JobReport>> {
  const path = call.path(args.path);
  await call.session({ mustExist: true });
  // What fails once the host has been changed is never a system call's own error.
  const run = (job: Job): Promise<Outcome<ApplyFields>> =>
    writeBack(call, job, path, services).catch((error: unknown) => {
      throw error instanceof Error && 'syscall' in error
        ? new PymcpError(
            'io_error',
            `The host's folder cannot be changed, and is as it was: ${messageOf(error).replace(/,.*/s, '')}.`,
            'Ask the user to check that folder.',
          )
        : error;
    });
  return runAsJob(
    call,
    { kind: 'apply', summary: args.path, waitSecs: call.caller.direct ? Infinity : undefined, run },
    services,
  );
}

async function writeBack(
  call: Call,
  job: Job,
  path: GuardedPath,
  services: ApplyServices,
): Promise<Outcome<ApplyFields>> {
  const writeBacks = await services.writeBacks();
  const { stateDir } = services.settings;
  await call.gate.awaitTurn();
  const { sandbox, all, share, source, plan, changes, edits, preview } = await call.gate.pass(async () => {
    const sandbox = await call.sandbox();
    const all = await SessionChanges.under(call, path, stateDir);
    const { share, source } = requireOrigin(all);
    if (!call.dryRun) requireWritable(call, share, all.found.top);
    using tree = new HostTree(share);
    const plan = await planApply(tree, source, all);
    const changes = changesOf(plan.steps, source);
    const edits = await withRenames(all, [...new Set(plan.steps.flatMap((step) => plan.changes.get(step.path) ?? []))]);
    const what = describe(plan, source, edits).join('; ') || 'change no file';
    const cut = isCut(changes) ? [`That list is cut. ${seeAll(call, all)}`] : [];
    const preview = [`Would, in the host's ${joined(share, source)}, ${what}.`, ...cut, ...all.notices].join(' ');
    const parts = async (): Promise<Part[]> =>
      partsOf({ Changes: (await diffsOf(all, edits, ASKED)).map(({ diff }) => diff).join('\n') });
    const acts = plan.steps.length > 0 && plan.conflicts.length === 0;
    const above = ['', ...chainOf(parentOf(all.found.top))].filter(
      (each) => each !== all.found.top && isInside(each, all.root),
    );
    const outer = call.dryRun ? undefined : above.findLast((each) => call.gate.wasPreviewed([each]));
    const whole =
      outer === undefined
        ? undefined
        : await SessionChanges.under(call, `/workspace/${outer}` as GuardedPath, stateDir);
    const shown = { ...shownOf(all, plan), whole: whole && shownOf(whole, await planApply(tree, source, whole)) };
    return {
      act: destruction(call, acts),
      preview,
      parts,
      shown,
      sandbox,
      all,
      share,
      source,
      plan,
      changes,
      edits,
    };
  });
  const skipped = all.skipped.length > 0 ? all.skipped.slice(0, LISTED) : undefined;
  for (const [field, { length }] of Object.entries({ skipped: all.skipped, conflicts: plan.conflicts }))
    if (length > LISTED)
      job.notices.push(`\`${field}\` has ${LISTED} of ${length}. A dry run on a subfolder shows that part.`);
  if (plan.conflicts.length > 0) {
    const error = conflictIn(
      plan.conflicts,
      'The host has changed these too, or has something of that name that was not imported',
    );
    return { status: 'failed', error: error.fields, conflicts: plan.conflicts.slice(0, LISTED), skipped };
  }
  if (call.dryRun) {
    const diffs = await diffsOf(all, edits, SHOWN);
    if (diffs.length > LISTED || diffs.some(({ diff }) => diff.endsWith(CUT)))
      job.notices.push(`\`diffs\` is cut: ${diffs.length} file(s) would change. ${seeAll(call, all)}`);
    return ok({ changes, preview, skipped, diffs: diffs.slice(0, LISTED) });
  }
  job.markUnderWay();
  using tree = new HostTree(share);
  const [{ principal }, session = ''] = [call.caller.profile, call.opened?.name];
  if (plan.steps.length > 0) {
    const near = tree.stat(source)?.isDirectory() ? source : parentOf(source);
    const applied = {
      principal,
      session,
      root: all.root,
      source,
      share,
      near,
      steps: plan.steps,
      retention_days: services.settings.sessions.retention_days,
    };
    await writeBacks.apply(applied, (step) => all.content(plan.changes.get(step.path) ?? { path: '', name: '' }));
    services.events.emit(
      'transfer',
      { ...call.record, destination: joined(share, source) },
      { direction: 'out', outcome: 'ok' },
    );
    job.notices.push(
      ...all.notices,
      `Applied to ${joined(share, source)}. The user can take it back with \`pymcp apply --revert ${session}:${all.root}\`.`,
    );
  } else job.notices.push('The host has all that the session has changed.', ...all.notices);
  try {
    const updates = [...plan.changes].map(([onHost, { path, asWritten }]) =>
      fromHost(tree, onHost, path, asWritten && { now: asWritten }),
    );
    await takeIn(sandbox, { top: all.root, dry: false, label: labelOf(call, path) }, updates);
  } catch (error) {
    job.notices.push(
      notTakenIn(error, 'Call apply_changes again before you edit those files, or they will count as conflicts.'),
    );
  }
  return ok({ changes, skipped });
}

function shownOf({ found }: SessionChanges, { steps }: ApplyPlan): Plan {
  return { subjects: [found.top], digest: sha256(JSON.stringify(steps)) };
}

function describe({ steps, changes }: ApplyPlan, source: string, edits: Edit[]): string[] {
  const renames = edits.filter(({ from }) => from);
  const names = new Set(renames.flatMap(({ from, name }) => [from, name]));
  const others = steps.filter(({ path }) => !names.has(changes.get(path)?.name));
  const renamed = renames.map(
    ({ from, name, base, now }) => `${from} to ${name}${isSame(base, now) ? '' : ' (edited)'}`,
  );
  return [
    ...(renamed.length > 0 ? [`rename ${listed(renamed)}`] : []),
    ...describeChanges(changesOf(others, source), 'create'),
  ];
}

function seeAll(call: Call, { root }: SessionChanges): string {
  return `A dry run on a subfolder or a file shows that part, and the user sees all with \`pymcp diff ${call.opened?.name}:${root}\`.`;
}

async function diffsOf(
  all: SessionChanges,
  edits: Edit[],
  characters: number,
): Promise<{ path: string; diff: string }[]> {
  const diffs = [];
  let room = characters;
  for (const change of edits) {
    const names = { from: change.from ?? change.name, to: change.name };
    const sides = room > 0 ? await all.sides(change, 2 * MB) : undefined;
    const isMove = change.from && isSame(change.base, change.now);
    const whole = isMove
      ? renameLines(names.from, names.to).join('\n')
      : sides && (await readablePatch(names, ...sides));
    const rest = `${notShown(change.now, 'more than this preview has room for')}. ${CUT}`;
    const diff = !whole
      ? `+++ ${change.name}\n${rest}`
      : whole.length > room
        ? `${shorten(whole, Math.max(room, 200))}\n${rest}`
        : whole;
    room -= diff.length;
    diffs.push({ path: change.name, diff });
  }
  return diffs;
}
