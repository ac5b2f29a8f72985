import { realpathSync } from 'node:fs';
import { join, posix, relative, sep } from 'node:path';
import { hasCode, messageOf, PymcpError } from '../../base/errors.ts';
import { listed } from '../../base/text.ts';
import { ignore } from '../../base/waiting.ts';
import { type GuardedPath, isWithin } from '../../fs-guard/path.ts';
import { LOCAL, type Share } from '../../policy/profile.ts';
import type { Settings } from '../../policy/settings.ts';
import { compare, type Comparison, takeIn } from '../../sandbox/baseline.ts';
import type { Changes } from '../../sandbox/messages.ts';
import { hasCredentialName } from '../../shares/credentials.ts';
import { HostTree } from '../../shares/host-tree.ts';
import { idOfShare, rememberShare } from '../../shares/origins.ts';
import { chainOf, isGitFolder, joined, nameOf, relativeTo } from '../../shares/paths.ts';
import { CREDENTIAL, type Skipped } from '../../shares/host-entry.ts';
import { scratchIn } from '../../shares/repositories.ts';
import { IGNORED, Selection } from '../../shares/selection.ts';
import { projectHint } from '../packages/project/hint.ts';
import type { Call } from '../call.ts';
import { inShare } from '../execution/hints.ts';
import { refuseUnseenWrites } from '../files/unseen-writes.ts';
import { type JobServices, runAsJob } from '../jobs/as-job.ts';
import type { Job, JobFields } from '../jobs/job.ts';
import type { JobReport } from '../jobs/report.ts';
import { Abandoned, ok, type Outcome } from '../outcome.ts';
import { labelOf } from '../previews.ts';
import { findOrigin } from './destination.ts';
import { GitStates } from './git-state.ts';
import { HostSide } from './host-side.ts';
import { planImport } from './import-plan.ts';

export interface ImportFields extends JobFields {
  path: string;
  changes: Changes;
  skipped: Skipped[];
  conflicts?: string[];
}

const LISTED = 100;

export async function importFiles(
  call: Call,
  args: { source: string; path?: string },
  services: JobServices,
): Promise<Outcome<ImportFields & JobReport>> {
  const { shares } = call.caller.profile;
  const asked = posix.resolve('/mnt', inShare(args.source, shares) ?? args.source);
  const share = shares.find(({ path }) => isWithin(asked, path));
  call.details.source = asked.slice(0, 500);
  if (!share || asked.includes('\0'))
    throw new PymcpError(
      'path_outside_workspace',
      `\`source\` is in no shared folder. The workspace is /workspace, and these are shared: ${listed(shares.map(({ path }) => path)) || 'none'}.`,
      'For a file that is not shared, call request_upload.',
    );
  const source = resolved(share, asked);
  const run = async (job: Job): Promise<Outcome<ImportFields>> => {
    await call.gate.passInTurn(`Would import ${asked}.`);
    using tree = new HostTree(share.hostPath);
    const into = args.path !== undefined && /(^|\/)\.?$/.test(args.path) && !tree.stat(source)?.isDirectory();
    const target = call.path(
      args.path === undefined || into ? posix.join(args.path ?? '.', posix.basename(asked)) : args.path,
    );
    if (!call.dryRun) rememberShare(services.settings.stateDir, share.hostPath);
    const done = await bringIn(call, job, { share, tree, source, target }, services.settings);
    if (!call.dryRun) services.events.emit('transfer', call.record, { direction: 'in', outcome: 'ok' });
    return done;
  };
  return runAsJob(call, { kind: 'import', summary: asked, waitSecs: undefined, run }, services);
}

/** Its path in the share, with no link in it. What is then opened is opened without following any. */
function resolved(share: Share, asked: string): string {
  let real: string;
  try {
    real = relative(realpathSync(share.hostPath), realpathSync(join(share.hostPath, asked.slice(share.path.length))));
  } catch (error) {
    const code = hasCode(error, 'EACCES') ? 'permission_denied' : 'not_found';
    throw new PymcpError(code, `${asked} cannot be read: ${messageOf(error).replace(/^\w+: |,.*/gs, '')}.`);
  }
  const path = real.replaceAll(sep, '/');
  if (/^(\.\.(\/|$)|\w:)/.test(path))
    throw new PymcpError(
      'forbidden',
      `${asked} is a link that leads out of the share.`,
      'Ask the user to share that folder.',
    );
  if (chainOf(path).some((each) => hasCredentialName(each) || isGitFolder(nameOf(each)))) throw neverImported(asked);
  return path;
}

function neverImported(path: string): PymcpError {
  const hint = 'If the user wants it in the sandbox, they can use request_upload or `pymcp cp`.';
  return new PymcpError('forbidden', `${path} ${CREDENTIAL} or lies in \`.git\`, and is never imported.`, hint);
}

async function bringIn(
  call: Call,
  job: Job,
  { share, tree, source, target }: { share: Share; tree: HostTree; source: string; target: GuardedPath },
  { privatePaths, stateDir }: Settings,
): Promise<Outcome<ImportFields>> {
  const origin = { source: joined(share.path, source), id: idOfShare(share.hostPath) };
  const asPerson = call.caller.profile.principal === LOCAL;
  const options = { own: privatePaths, scratch: scratchIn(stateDir), mount: share.path, asPerson };
  using selection = new Selection(tree, source, options);
  const starting = call.sandbox();
  starting.catch(ignore);
  await selection.gather();
  const sandbox = await starting;
  const [refused] = selection.entries.length === 0 ? selection.skipped : [];
  if (refused?.reason === CREDENTIAL) throw neverImported(origin.source);
  if (refused) throw new PymcpError('not_a_file', `${origin.source} ${refused.reason}.`);
  const found = await compare(sandbox, target);
  const { top, rows } = found;
  const isKnown = comesFrom(found, origin);
  const [isAgain, states] = [isKnown && found.exists, new GitStates(sandbox, found)];
  if (isAgain) {
    using host = await HostSide.open(sandbox, found, findOrigin(call, found, stateDir), stateDir);
    await states.examine(host);
  }
  const { updates, conflicts } = await planImport({ tree, selection, source, top, rows, isAgain, states });
  refuseUnseenWrites(call, job);
  if (job.cancelled) throw new Abandoned();
  job.markUnderWay();
  const request = { top, origin: isKnown ? undefined : origin, dry: call.dryRun, label: labelOf(call, target) };
  const { changes, kept, notices } = await takeIn(sandbox, request, updates, job.signal).catch((error: unknown) => {
    throw job.cancelled ? new Abandoned() : error;
  });
  conflicts.push(...kept);
  const skipped = selection.skipped.toSorted((a, b) => Number(a.reason === IGNORED) - Number(b.reason === IGNORED));
  const names = selection.entries.map(({ path }) => relativeTo(source, path));
  job.notices.push(
    ...[
      ...notices,
      skipped.length > LISTED && `These are the first ${LISTED} of ${skipped.length} skipped paths.`,
      ...new Set(selection.notices),
      ...states.notices,
      !call.dryRun && !isKnown && projectHint(top || '.', names),
      conflicts.length > 0 &&
        "Both sides have changed the paths in `conflicts`, so the session's versions stay. To get the host's, move yours aside and import again; then redo your edits in it.",
    ].filter((notice) => typeof notice === 'string'),
  );
  return ok({
    path: top || '.',
    changes,
    skipped: skipped.slice(0, LISTED).map(({ path, reason }) => ({ path: relativeTo(source, path), reason })),
    conflicts: conflicts.length > 0 ? conflicts.slice(0, LISTED) : undefined,
  });
}

/** Whether the baseline at that place is of this source. Another import is not written over. */
function comesFrom({ top, root, origin, rows }: Comparison, wanted: { source: string; id: string }): boolean {
  if (root === null || !origin?.source) return false;
  const source = joined(origin.source, relativeTo(root, top));
  if (source === wanted.source && origin.id === wanted.id) return true;
  const { base, now } = rows.get(top) ?? {};
  if (source === wanted.source || (top !== '' && !(base && now))) return false;
  throw new PymcpError(
    'already_exists',
    `${top || 'The workspace'} is an import of ${source}.`,
    'Pass another `path`.',
  );
}
