import { partsOf, unreviewedFiles } from '../approval/parts.ts';
import { asPymcpError } from '../../base/errors.ts';
import { shorten } from '../../base/text.ts';
import { type InstallPlan, install, InstallCancelled, type InstallRequest } from './install.ts';
import { imageOf } from '../../policy/profile.ts';
import { type Call, NeedsAnswer, NeedsConfirmation } from '../call.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import { failedOutcome, type Job, type Outcome } from '../jobs/job.ts';
import type { Session } from '../../sessions/session.ts';

export interface Place {
  call: Call;
  session: Session;
  sandbox: Sandbox;
  job: Job;
}

/** An install behind the call's gate, and in its audit trail. A failure is returned, as its log belongs with it. */
export async function installFor(
  place: Place,
  request: InstallRequest,
  onUnderWay: () => void,
): Promise<InstallPlan | Outcome> {
  const { call, ...rest } = place;
  const { runtime } = call;
  const asked = request.requirements.slice(0, 100).map(({ text }) => shorten(text, 200));
  const note = (outcome: string, more: object): void =>
    runtime.audit.note(call.entry('install', outcome, { asked, ...more }));
  try {
    const { launcher } = await runtime.sessions();
    const imageDefault = (): Promise<string | undefined> =>
      launcher.defaultIndex(imageOf(runtime.settings, rest.session.environment));
    const context = { ...rest, index: await runtime.index(), imageDefault, rules: runtime.rules, onUnderWay };
    // Build code runs from the workspace, and a wheel there is code too.
    const parts =
      call.asksPerson && !request.dryRun
        ? [
            ...partsOf({
              Requirements: request.requirements.map(({ text }) => text).join('\n'),
              Constraints: request.constraints.join('\n'),
            }),
            ...(await unreviewedFiles(rest.sandbox)).parts,
          ]
        : [];
    const plan = await install(
      { ...context, gate: (act, preview) => call.gate(act, preview, parts), isCleared: (act) => call.isCleared(act) },
      request,
    );
    note('ok', { installed: plan.installed, removed: plan.removed });
    return plan;
  } catch (error) {
    if (error instanceof NeedsConfirmation || error instanceof NeedsAnswer) throw error;
    const cancelled = error instanceof InstallCancelled;
    note(cancelled ? 'cancelled' : 'failed', { error: cancelled ? undefined : asPymcpError(error).code });
    return cancelled ? { status: 'cancelled' } : failedOutcome(error);
  }
}
