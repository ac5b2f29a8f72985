import { asPymcpError } from '../../base/errors.ts';
import { shorten } from '../../base/text.ts';
import { imageOf } from '../../policy/environments.ts';
import type { Session } from '../../sessions/session.ts';
import { unreviewedFiles } from '../approval/parts.ts';
import type { Part } from '../approval/question.ts';
import type { Call } from '../call.ts';
import type { Job, Output } from '../jobs/job.ts';
import { errorCodeOf, NeedsConfirmation, ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { install, type InstallPlan, type InstallRequest } from './install.ts';

export type InstallServices = Uses<'settings' | 'rules' | 'events' | 'sessions' | 'starter' | 'index'>;

/** A job, with the call that began it and the session that it works in. */
export interface JobScope {
  call: Call;
  session: Session;
  job: Job;
  services: InstallServices;
}

/** An install behind the call's gate, and in its audit log. A failure is returned, as its log belongs with it. */
export async function installFor(scope: JobScope, request: InstallRequest, log: Output): Promise<Outcome<InstallPlan>> {
  const { call, services } = scope;
  const asked = request.requirements.slice(0, 100).map(({ text }) => shorten(text, 200));
  try {
    const plan = await installIn(scope, request, log);
    services.events.emit('install', call.record, {
      asked,
      installed: plan.installed,
      removed: plan.removed,
      outcome: 'ok',
    });
    return ok(plan);
  } catch (error) {
    if (error instanceof NeedsConfirmation || asPymcpError(error).code.startsWith('confirmation_')) throw error;
    const outcome = call.outcomeOf<InstallPlan>(error);
    services.events.emit('install', call.record, { asked, error: errorCodeOf(outcome), outcome: outcome.status });
    return outcome;
  }
}

/** For a question. An approval allows these and any fewer, as an earlier call may install some. */
export function partsOfRequest({
  requirements,
  constraints,
}: Pick<InstallRequest, 'requirements' | 'constraints'>): Part[] {
  const lists = { Requirements: requirements.map(({ text }) => text), Constraints: constraints };
  return Object.entries(lists).flatMap(([title, lines]) =>
    lines.length > 0 ? { title, text: lines.join('\n'), claims: lines.map((line) => `${title}: ${line}`) } : [],
  );
}

export async function installIn(
  { call, session, job, services }: JobScope,
  request: InstallRequest,
  log: Output,
): Promise<InstallPlan> {
  const { settings, rules } = services;
  const sandbox = await session.sandbox();
  // Build code runs from the workspace, and a wheel there is code too.
  const parts = async (): Promise<Part[]> => [...partsOfRequest(request), ...(await unreviewedFiles(sandbox)).parts];
  const [starter, index] = await Promise.all([services.starter(), services.index()]);
  const imageDefault = (): Promise<string | undefined> => starter.defaultIndex(imageOf(settings, session.environment));
  return install(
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
}
