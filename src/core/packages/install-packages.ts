import { PymcpError } from '../../base/errors.ts';
import { MB } from '../../base/text.ts';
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
import { parseRequirement, parseRequirements, type Requirement } from './requirement.ts';
import { readRequirements, type RequirementSet } from './requirements-file.ts';

export interface InstallArguments {
  packages?: string[];
  requirements_path?: string;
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

const MAX_FILE_BYTES = 4 * MB;

export async function installPackages(
  call: Call,
  { packages = [], requirements_path: file, upgrade = false, editable, wait_secs }: InstallArguments,
  services: JobServices & InstallServices,
): Promise<Outcome<InstallFields & JobReport>> {
  if (packages.length === 0 && file === undefined)
    throw new PymcpError('invalid_argument', 'Give `packages` or `requirements_path`.');
  const named = await parseRequirements(packages);
  if (editable) await makeEditable(call, named);
  const listed: RequirementSet =
    file === undefined ? { requirements: [], constraints: [], notices: [] } : await readFrom(call, file);
  const request = {
    requirements: [...named, ...listed.requirements],
    constraints: listed.constraints,
    upgrade,
    dryRun: call.dryRun,
  };
  call.notices.push(...listed.notices);
  const [{ installFor }, { describeInstallPlan }] = await Promise.all([
    import('./gated-install.ts'),
    import('./install.ts'),
  ]);
  const run = async (job: Job, session: Session): Promise<Outcome<InstallFields>> => {
    const done = await installFor({ call, session, job, services }, request, job.output);
    if (done.status !== 'ok') return done;
    const { installed, removed, unresolved } = done;
    if (installed.length + unresolved.length === 0) job.notices.push('All of it is installed already.');
    return ok({ installed, removed, ...(call.dryRun && { unresolved, preview: describeInstallPlan(done) }) });
  };
  const summary = [...packages, file ?? ''].join(' ').trim();
  return runAsJob(call, { kind: 'install', summary, waitSecs: wait_secs, run }, services);
}

function readFrom(call: Call, file: string): Promise<RequirementSet> {
  return readRequirements(file, async (each) => {
    const guarded = call.path(each);
    const { body, size } = await (await call.sandbox()).request('read', {
      path: guarded,
      offset: 0,
      length: MAX_FILE_BYTES,
    });
    if (size > MAX_FILE_BYTES)
      throw new PymcpError('too_large', `${each} is larger than 4 MB.`, 'Name a requirements file.');
    return body;
  });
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
