import { z } from 'zod';
import { healthCheck } from '../core/diagnostics/health-check.ts';
import { defineTool } from './define.ts';

export const healthCheckTool = defineTool({
  name: 'health_check',
  title: 'Check the server',
  description:
    'Checks the engine, isolation, packages, limits and settings, in a fresh sandbox. ' +
    "Call it when other calls fail for no fault of theirs. It changes nothing. Tell the user each failed check's `next_step`.",
  effect: 'reads',
  idempotent: true,
  input: {},
  output: {
    healthy: z.boolean(),
    isolation: z.object({
      runtime: z.string().optional(),
      version: z.string().optional(),
      seccomp: z.boolean().describe('Whether the profile was proved to bind.'),
    }),
    checks: z.array(
      z.object({ name: z.string(), ok: z.boolean(), detail: z.string(), next_step: z.string().optional() }),
    ),
  },
  operation: healthCheck,
});
