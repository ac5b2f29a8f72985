import { z } from 'zod';
import { defineTool } from './define.ts';
import { gated, inSession } from './fields.ts';
import { listed } from '../core/previews.ts';

export const resetSession = defineTool({
  name: 'reset_session',
  title: 'Reset a session',
  description:
    "Starts the session's interpreter afresh, to free memory or load a newly installed version. Its variables, jobs and processes go for good; " +
    'files and packages stay. It needs `confirm`. If it fails, call health_check.',
  effect: 'destroys',
  idempotent: true,
  input: { ...inSession, ...gated },
  output: { variables: z.array(z.string()).describe('The names that were dropped.') },
  async run(_, call) {
    const session = await call.session();
    const state = await (await session.sandbox()).call('variables', {});
    const variables = state.variables?.map(({ name }) => name) ?? [];
    const jobs = [...session.jobs];
    const dropped = state.variables ? listed(variables, state.count) || 'none' : 'all';
    const preview = `Would drop the variables (${dropped}) and stop ${jobs.length} job(s) and every process. Files and packages stay.`;
    if (call.gateDestruction(preview)) return { variables, preview };
    for (const job of jobs) job.cancel();
    await Promise.all(jobs.map((job) => job.done));
    const sandbox = await call.sandbox();
    await sandbox.call('reset', {});
    sandbox.lingering = false;
    session.stateLost = false;
    return { variables };
  },
});
