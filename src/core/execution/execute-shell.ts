import { PymcpError } from '../../base/errors.ts';
import type { Call } from '../call.ts';
import type { Outcome } from '../outcome.ts';
import { execute, type ExecutionFields, type ExecutionServices } from './execute.ts';
import { executionOf, type RunArguments } from './run-arguments.ts';

export function executeShell(
  call: Call,
  args: RunArguments & { command: string },
  services: ExecutionServices,
): Promise<Outcome<ExecutionFields>> {
  if (!services.settings.system_access)
    throw new PymcpError(
      'forbidden',
      'The policy allows no shell commands.',
      'Ask the operator to set `system_access`.',
    );
  return execute(call, executionOf(args, call, { kind: 'shell', code: args.command }), services);
}
