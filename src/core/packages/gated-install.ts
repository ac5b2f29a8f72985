import { asPymcpError } from '../../base/errors.ts';
import { shorten } from '../../base/text.ts';
import { imageOf } from '../../policy/environments.ts';
import type { Session } from '../../sessions/session.ts';
import { partsOf, unreviewedFiles } from '../approval/parts.ts';
import type { Part } from '../approval/question.ts';
import type { Call } from '../call.ts';
import type { Job, Output } from '../jobs/job.ts';
import { errorCodeOf, NeedsConfirmation, ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { install, type InstallPlan, type InstallRequest } from './install.ts';

export type InstallServices = Uses<'settings' | 'rules' | 'events' | 'sessions' | 'index'>;

/** A job, with the call that began it and the session that it works in. */
export interface JobScope {
  call: Call;
  session: Session;
  job: Job;
  services: InstallServices;
}

/** An install behind the call's gate, and in its audit trail. A failure is returned, as its log belongs with it. */
export async function installFor(
  { call, session, job, services }: JobScope,
  request: InstallRequest,
  log: Output,
): Promise<Outcome<InstallPlan>> {
  const { settings, rules, events } = services;
  const asked = request.requirements.slice(0, 100).map(({ text }) => shorten(text, 200));
  const sandbox = await session.sandbox();
  // Build code runs from the workspace, and a wheel there is code too.
  const parts = async (): Promise<Part[]> => [
    ...partsOf({
      Requirements: request.requirements.map(({ text }) => text).join('\n'),
      Constraints: request.constraints.join('\n'),
    }),
    ...(await unreviewedFiles(sandbox)).parts,
  ];
  try {
    const [{ launcher }, index] = await Promise.all([services.sessions(), services.index()]);
    const imageDefault = (): Promise<string | undefined> =>
      launcher.defaultIndex(imageOf(settings, session.environment));
    const plan = await install(
      {
        session,
        sandbox,
        job,
        log,
        index,
        imageDefault,
        rules,
        gate: call.gate,
        label: (text: string) => call.label(text),
        parts,
      },
      request,
    );
    events.emit('install', call.record, { asked, installed: plan.installed, removed: plan.removed, outcome: 'ok' });
    return ok(plan);
  } catch (error) {
    if (error instanceof NeedsConfirmation || asPymcpError(error).code.startsWith('confirmation_')) throw error;
    const outcome = call.outcomeOf<InstallPlan>(error);
    events.emit('install', call.record, { asked, error: errorCodeOf(outcome), outcome: outcome.status });
    return outcome;
  }
}
