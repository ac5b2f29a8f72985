import { z } from 'zod';
import { asPymcpError } from '../base/errors.ts';
import { environmentsOf } from '../policy/profile.ts';
import { probe } from '../core/diagnostics/probe.ts';
import { defineTool } from './define.ts';
import { distributions } from './fields.ts';

const environment = z.object({
  name: z.string(),
  description: z.string().optional(),
  python_version: z.string().optional(),
  packages: distributions.optional(),
  problem: z.string().optional().describe('Why it cannot be used now.'),
});

export const listEnvironments = defineTool({
  name: 'list_environments',
  title: 'List environments',
  description:
    'Lists the environments that a new session can use, with their Python and packages. It takes up to a second for each, and changes nothing. ' +
    'One with a `problem` needs the operator.',
  effect: 'reads',
  idempotent: true,
  input: {},
  output: { environments: z.array(environment) },
  async run(_, { runtime, caller }) {
    const environments: z.input<typeof environment>[] = [];
    for (const [name, { description }] of environmentsOf(runtime.settings)) {
      const facts = await probe(runtime, caller.profile, name, async (sandbox) => {
        const { packages } = await sandbox.call('packages', {});
        return {
          python_version: sandbox.hello.python,
          packages: packages.map(({ name, version }) => ({ name, version })),
        };
      }).catch((error: unknown) => ({ problem: `${asPymcpError(error).message} ${asPymcpError(error).nextStep}` }));
      environments.push({ name, description, ...facts });
    }
    return { environments };
  },
});
