import { PymcpError } from '../../base/errors.ts';
import { listed } from '../../base/text.ts';
import type { Call } from '../call.ts';
import { interpreterOf } from '../execution/interpreter.ts';
import { queueOf } from '../jobs/queue.ts';
import { ok, type Outcome } from '../outcome.ts';
import { destruction } from '../previews.ts';

export async function resetSession(
  call: Call,
  { keep_variables: keep }: { keep_variables?: boolean },
): Promise<Outcome<{ variables: string[]; preview?: string }>> {
  const session = await call.session();
  await call.gate.awaitTurn();
  const { variables, jobs, preview } = await call.gate.pass(async () => {
    const state = await (await session.sandbox()).request('variables', {});
    if (keep && !session.live?.hello.saves_variables)
      throw new PymcpError(
        'variables_unavailable',
        'Variables are not saved in this session. health_check says why.',
        'Leave `keep_variables` out.',
      );
    const variables = keep ? [] : (state.variables?.map(({ name }) => name) ?? []);
    const jobs = queueOf(session).running;
    const dropped = keep
      ? 'only those that cannot be saved'
      : state.variables
        ? listed(variables, state.count) || 'none'
        : 'all';
    const preview = `Would drop the variables (${dropped}) and stop ${jobs.length} job(s) and every process. Files and packages stay.`;
    return { act: destruction(call), preview, variables, jobs };
  });
  if (call.dryRun) return ok({ variables, preview });
  for (const job of jobs) job.cancel();
  await Promise.all(jobs.map((job) => job.done));
  await (await call.sandbox()).request('reset', { label: call.label(call.tool), keep_variables: keep });
  const interpreter = interpreterOf(session);
  interpreter.lingeringIn = undefined;
  interpreter.startedAnew();
  return ok({ variables });
}
