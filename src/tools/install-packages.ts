import { z } from 'zod';
import { PymcpError } from '../base/errors.ts';
import { MB } from '../base/text.ts';
import { DEFAULT_WAIT_SECS, runAsJob } from '../core/jobs/as-job.ts';
import { parseRequirements } from '../core/packages/requirement.ts';
import { readRequirements, type RequirementSet } from '../core/packages/requirements-file.ts';
import type { Call } from '../core/call.ts';
import { defineTool } from './define.ts';
import { asJob, distributions, flag, gated, inSession, path, waitSecs } from './fields.ts';

const MAX_FILE_BYTES = 4 * MB;

export const installFields = {
  installed: distributions,
  removed: distributions.describe('The versions that were replaced.'),
  unresolved: z.array(z.string()).describe('What a dry run could resolve only by running build code.'),
  log: z.string(),
};

export const installPackages = defineTool({
  name: 'install_packages',
  title: 'Install packages',
  description:
    'Installs Python packages into the session, all or nothing, when an import is missing. Use only names that you know to be real. ' +
    'One that is not on the trusted list, or that replaces an installed version, needs `confirm`; `dry_run` lists the exact changes. ' +
    'Undo reverses it. If it fails, `log` has the cause. After `running`, call get_job.',
  effect: 'destroys',
  idempotent: true,
  openWorld: true,
  input: {
    packages: z
      .array(z.string())
      .max(500)
      .optional()
      .describe('Names with versions, URLs, git URLs, or paths of wheels and projects.'),
    requirements_path: path('A requirements file.').optional(),
    upgrade: flag('Take the latest versions.'),
    editable: flag('Install project folders in place.'),
    wait_secs: waitSecs(`${DEFAULT_WAIT_SECS}`),
    ...inSession,
    ...gated,
  },
  output: { ...installFields, ...asJob },
  async run(
    { packages = [], requirements_path: file, upgrade = false, editable, wait_secs = DEFAULT_WAIT_SECS },
    call,
  ) {
    if (packages.length === 0 && file === undefined)
      throw new PymcpError('invalid_argument', 'Give `packages` or `requirements_path`.');
    const named = await parseRequirements(packages, editable);
    const listed: RequirementSet =
      file === undefined ? { requirements: [], constraints: [], notices: [] } : await readFrom(call, file);
    const order = {
      requirements: [...named, ...listed.requirements],
      constraints: listed.constraints,
      upgrade,
      dryRun: call.dryRun,
    };
    call.notices.push(...listed.notices);
    const [{ installFor }, { describeInstallPlan }] = await Promise.all([
      import('../core/packages/gated-install.ts'),
      import('../core/packages/install.ts'),
    ]);
    return runAsJob(call, {
      kind: 'install',
      summary: [...packages, file ?? ''].join(' ').trim(),
      waitSecs: wait_secs,
      run: async (job, session) => {
        const done = await installFor({ call, session, sandbox: await session.sandbox(), job }, order, () =>
          job.markUnderWay(),
        );
        if ('status' in done) return done;
        if (done.installed.length + done.unresolved.length === 0) job.notices.push('All of it is installed already.');
        const { installed, removed, unresolved } = done;
        return {
          status: 'ok',
          installed,
          removed,
          ...(call.dryRun && { unresolved, preview: describeInstallPlan(done) }),
        };
      },
    });
  },
});

function readFrom(call: Call, file: string): Promise<RequirementSet> {
  return readRequirements(file, async (each) => {
    const guarded = call.path(each);
    const { body, size } = await (await call.sandbox()).call('read', {
      path: guarded,
      offset: 0,
      length: MAX_FILE_BYTES,
    });
    if (size > MAX_FILE_BYTES)
      throw new PymcpError('too_large', `${each} is larger than 4 MB.`, 'Name a requirements file.');
    return body;
  });
}
