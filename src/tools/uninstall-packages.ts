import { z } from 'zod';
import { PymcpError } from '../base/errors.ts';
import { parseRequirement } from '../core/packages/requirement.ts';
import { Job } from '../core/jobs/job.ts';
import { defineTool } from './define.ts';
import { distributions, gated, inSession } from './fields.ts';
import { listed } from '../core/previews.ts';

export const uninstallPackages = defineTool({
  name: 'uninstall_packages',
  title: 'Uninstall packages',
  description:
    'Removes packages that were installed in the session, but not their dependencies. It needs `confirm`, and undo reverses it. ' +
    "If one is not installed, or is part of the environment's image, none is removed.",
  effect: 'destroys',
  idempotent: true,
  input: { packages: z.array(z.string()).min(1).max(500).describe('Names.'), ...inSession, ...gated },
  output: { removed: distributions },
  async run({ packages }, call) {
    const names = packages.map(nameOf);
    const session = await call.session();
    const sandbox = await session.sandbox();
    const label = `uninstall ${listed(names).slice(0, 200)}`;
    const turn = new Job('install', call.caller.profile.principal, label);
    try {
      await session.installer.take(turn);
      const planned = await sandbox.call('uninstall', { names, label, preview: true });
      const preview = `Would remove ${listed(planned.removed.map(({ name, version }) => `${name} ${version}`))}.`;
      if (call.gateDestruction(preview)) {
        call.notices.push(...planned.notices);
        return { removed: planned.removed, preview };
      }
      const { removed, notices } = await sandbox
        .call('uninstall', { names, label, preview: false })
        .finally(() => session.satisfied.clear());
      call.notices.push(...notices);
      call.runtime.audit.note(call.entry('install', 'ok', { removed }));
      return { removed };
    } finally {
      session.installer.leave(turn);
    }
  },
});

function nameOf(text: string): string {
  const requirement = parseRequirement(text);
  if (requirement.kind === 'named') return requirement.name;
  throw new PymcpError('invalid_argument', "`packages` takes a package's name, not its path or URL.");
}
