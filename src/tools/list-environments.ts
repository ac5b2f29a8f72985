import { z } from 'zod';
import { listEnvironments } from '../core/diagnostics/list-environments.ts';
import { defineTool } from './define.ts';
import { distributions } from './fields.ts';

const environment = z.object({
  name: z.string(),
  description: z.string().optional(),
  python_version: z.string().optional(),
  packages: distributions.optional(),
  problem: z.string().optional().describe('Why it cannot be used now.'),
});

export const listEnvironmentsTool = defineTool({
  name: 'list_environments',
  title: 'List environments',
  description:
    'Lists the environments that a new session can use, with their Python and packages. It changes nothing. ' +
    'One with a `problem` needs the operator.',
  effect: 'reads',
  idempotent: true,
  input: {},
  output: { environments: z.array(environment) },
  operation: listEnvironments,
});
