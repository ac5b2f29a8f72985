import { PymcpError } from '../../base/errors.ts';
import { listed } from '../../base/text.ts';
import type { Distribution } from '../../sandbox/messages.ts';
import type { Call } from '../call.ts';
import { Job } from '../jobs/job.ts';
import { ok, type Outcome } from '../outcome.ts';
import { destruction } from '../previews.ts';
import type { Uses } from '../services.ts';
import { parseRequirement } from './requirement.ts';
import { packagesOf } from './session-packages.ts';

export async function uninstallPackages(
  call: Call,
  { packages }: { packages: string[] },
  { events }: Uses<'events'>,
): Promise<Outcome<{ removed: Distribution[]; preview?: string }>> {
  const names = packages.map(nameOf);
  const own = packagesOf(await call.session());
  const label = `uninstall ${listed(names).slice(0, 200)}`;
  const job = new Job('install', call.caller.profile.principal, label);
  call.job = job;
  try {
    await own.mutex.take(job);
    const { sandbox, planned, preview } = await call.gate.pass(async () => {
      const sandbox = await call.sandbox();
      const planned = await sandbox.request('uninstall', { names, label, preview: true });
      const preview = `Would remove ${listed(planned.removed.map(({ name, version }) => `${name} ${version}`))}.`;
      return { act: destruction(call), preview, sandbox, planned };
    });
    const { removed, notices } = call.dryRun
      ? planned
      : await sandbox
          .request('uninstall', { names, label: call.label(label), preview: false })
          .finally(() => own.changed());
    call.notices.push(...notices);
    if (call.dryRun) return ok({ removed, preview });
    events.emit('install', call.record, { removed, outcome: 'ok' });
    return ok({ removed });
  } finally {
    own.mutex.leave(job);
  }
}

function nameOf(text: string): string {
  const requirement = parseRequirement(text);
  if (requirement.kind === 'named') return requirement.name;
  throw new PymcpError('invalid_argument', "`packages` takes a package's name, not its path or URL.");
}
