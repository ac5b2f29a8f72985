import { z } from 'zod';
import { resetSession } from '../core/sessions/reset-session.ts';
import { asJobIfAsked } from '../core/jobs/as-job.ts';
import { defineTool } from './define.ts';
import { flag, gated, inSession } from './fields.ts';

export const resetSessionTool = defineTool({
  name: 'reset_session',
  title: 'Reset a session',
  description:
    "Starts the session's interpreter afresh, to free memory or load a newly installed version. Its variables (the saved ones too), jobs and processes go for good; " +
    'files and packages stay. It needs `confirm`. If it fails, call health_check.',
  effect: 'destroys',
  idempotent: true,
  input: { keep_variables: flag('Have the next run load the saved variables.'), ...inSession, ...gated },
  output: { variables: z.array(z.string()).describe('The names that were dropped.') },
  operation: asJobIfAsked(resetSession),
});
