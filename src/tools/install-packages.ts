import { z } from 'zod';
import { installPackages } from '../core/packages/install-packages.ts';
import { defineTool } from './define.ts';
import { asJob, distributions, flag, gated, inSession, path, waitSecs } from './fields.ts';

export const installFields = {
  installed: distributions,
  removed: distributions.describe('The versions that were replaced.'),
  unresolved: z.array(z.string()).describe('What a dry run could resolve only by running build code.'),
  log: z.string(),
};

export const installPackagesTool = defineTool({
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
    project: path('A folder to install with its dependencies.').optional(),
    groups: z.array(z.string()).max(100).optional().describe("Default: the project's."),
    extras: z.array(z.string()).max(100).optional(),
    upgrade: flag('Take the latest versions.'),
    editable: flag('Install project folders in place.'),
    wait_secs: waitSecs('usually 45'),
    ...inSession,
    ...gated,
  },
  output: { ...installFields, ...asJob },
  operation: installPackages,
});
