import { PymcpError } from '../../base/errors.ts';
import { listed as names, MB } from '../../base/text.ts';
import { guardPath } from '../../fs-guard/path.ts';
import type { Distribution } from '../../sandbox/messages.ts';
import type { Session } from '../../sessions/session.ts';
import type { Call } from '../call.ts';
import { isFolder } from '../files/is-folder.ts';
import { type JobServices, runAsJob } from '../jobs/as-job.ts';
import type { Job, JobFields } from '../jobs/job.ts';
import type { JobReport } from '../jobs/report.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { InstallServices } from './gated-install.ts';
import type { InstallRequest } from './install.ts';
import { parseRequirement, parseRequirements, type Requirement } from './requirement.ts';
import type { Dependencies } from './project/project.ts';
import { readRequirements } from './requirements-file.ts';

export interface InstallArguments {
  packages?: string[];
  requirements_path?: string;
  project?: string;
  groups?: string[];
  extras?: string[];
  upgrade?: boolean;
  editable?: boolean;
  wait_secs?: number;
}

export interface InstallFields extends JobFields {
  installed: Distribution[];
  removed: Distribution[];
  unresolved?: string[];
  preview?: string;
}

const MAX_FILE_BYTES = 8 * MB;

export async function installPackages(
  call: Call,
  {
    packages = [],
    requirements_path: file,
    project,
    groups,
    extras,
    upgrade = false,
    editable,
    wait_secs,
  }: InstallArguments,
  services: JobServices & InstallServices,
): Promise<Outcome<InstallFields & JobReport>> {
  if (project === undefined && (groups ?? extras))
    throw new PymcpError('invalid_argument', '`groups` and `extras` work only with `project`.', 'Give `project` too.');
  if (packages.length === 0 && file === undefined && project === undefined)
    throw new PymcpError('invalid_argument', 'Give `packages`, `requirements_path` or `project`.');
  const prepare = async (): Promise<{ request: InstallRequest; locked?: Dependencies }> => {
    const named = await parseRequirements(packages);
    // An earlier call may write what these read.
    if (editable || file !== undefined || project !== undefined) await call.gate.awaitTurn();
    if (editable) await makeEditable(call, named);
    const read = (path: string): Promise<Buffer> => readFrom(call, path);
    const listed = file === undefined ? undefined : await readRequirements(file, read);
    const own =
      project === undefined
        ? undefined
        : await (await import('./project/dependencies.ts')).dependenciesOf(
            call,
            { project, groups, extras },
            read,
            services,
          );
    const sets = [own, listed].filter((each) => each !== undefined);
    const request = {
      requirements: [...named, ...sets.flatMap((each) => each.requirements)],
      constraints: sets.flatMap((each) => each.constraints),
      exact: own?.exact && named.length === 0 && !listed,
      upgrade,
      dryRun: call.dryRun,
    };
    call.notices.push(...sets.flatMap((each) => each.notices));
    return { request, locked: own?.locked && named.length === 0 && !listed ? own : undefined };
  };
  const run = async (job: Job, session: Session): Promise<Outcome<InstallFields>> => {
    const [{ request, locked }, { installFor }, { describeInstallPlan }] = await Promise.all([
      prepare(),
      import('./gated-install.ts'),
      import('./install.ts'),
    ]);
    const done = await installFor({ call, session, job, services }, request, job.output);
    if (done.status !== 'ok') return done;
    const { installed, removed, unresolved } = done;
    if (installed.length + unresolved.length === 0) job.notices.push('All of it is installed already.');
    if (locked) job.notices.push(...beyondTheLock(locked, installed));
    return ok({ installed, removed, ...(call.dryRun && { unresolved, preview: describeInstallPlan(done) }) });
  };
  const summary = [...packages, file ?? '', project ?? ''].join(' ').trim();
  return runAsJob(call, { kind: 'install', summary, waitSecs: wait_secs, run }, services);
}

/** A project that is installed from its folder is no news, and its name is not known before its build. */
function beyondTheLock({ source, locked = [], requirements }: Dependencies, installed: Distribution[]): string[] {
  const others = installed.map(({ name }) => name).filter((name) => !locked.includes(name));
  const folders = requirements.filter(({ kind }) => kind === 'path').length;
  return others.length > folders ? [`${source} is out of date: of ${names(others)}, it locks no version.`] : [];
}

async function readFrom(call: Call, file: string): Promise<Buffer> {
  const request = { path: call.path(file), offset: 0, length: MAX_FILE_BYTES };
  const { body, size } = await (await call.sandbox()).request('read', request);
  if (size > MAX_FILE_BYTES)
    throw new PymcpError('too_large', `${file} is larger than 8 MB.`, 'Name a requirements file.');
  return body;
}

/** A bare name is a project only if a folder has that name. */
async function makeEditable(call: Call, requirements: Requirement[]): Promise<void> {
  for (const [index, { text, kind }] of requirements.entries()) {
    const inPlace = kind === 'url' ? undefined : parseRequirement(text, true);
    if (inPlace?.kind !== 'path') continue;
    if (kind === 'path' || (await isFolder(await call.sandbox(), guardPath(inPlace.path, call.caller.profile.roots))))
      requirements[index] = inPlace;
  }
}
