import { PymcpError } from '../../base/errors.ts';
import { listed } from '../../base/text.ts';
import type { Distribution } from '../../sandbox/messages.ts';
import type { Call } from '../call.ts';
import { Job } from '../jobs/job.ts';
import { queueOf } from '../jobs/queue.ts';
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
  const session = await call.session();
  const [own, queue] = [packagesOf(session), queueOf(session)];
  const label = `uninstall ${listed(names).slice(0, 200)}`;
  const job = call.job ?? new Job('install', call.caller.profile.principal, label);
  const release = (): void => queue.release(job, 'packages');
  try {
    const { sandbox, planned, preview } = await call.gate.pass(async () => {
      await queue.hold(job, 'packages');
      const sandbox = await call.sandbox();
      const planned = await sandbox.request('uninstall', { names, label, preview: true });
      const preview = `Would remove ${listed(planned.removed.map(({ name, version }) => `${name} ${version}`))}.`;
      return { act: destruction(call), preview, sandbox, planned };
    }, release);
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
    release();
  }
}

function nameOf(text: string): string {
  const requirement = parseRequirement(text);
  if (requirement.kind === 'named') return requirement.name;
  throw new PymcpError('invalid_argument', "`packages` takes a package's name, not its path or URL.");
}
