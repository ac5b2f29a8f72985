import { z } from 'zod';
import { uninstallPackages } from '../core/packages/uninstall-packages.ts';
import { asJobIfAsked } from '../core/jobs/as-job.ts';
import { defineTool } from './define.ts';
import { distributions, gated, inSession } from './fields.ts';

export const uninstallPackagesTool = defineTool({
  name: 'uninstall_packages',
  title: 'Uninstall packages',
  description:
    'Removes packages that were installed in the session, but not their dependencies. It needs `confirm`, and undo reverses it. ' +
    "If one is not installed, or is part of the environment's image, none is removed.",
  effect: 'destroys',
  idempotent: true,
  input: { packages: z.array(z.string()).min(1).max(500).describe('Names.'), ...inSession, ...gated },
  output: { removed: distributions },
  operation: asJobIfAsked(uninstallPackages),
});
