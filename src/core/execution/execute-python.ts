import type { Call } from '../call.ts';
import type { Outcome } from '../outcome.ts';
import { parseRequirements } from '../packages/requirement.ts';
import { execute, type ExecutionFields, type ExecutionServices } from './execute.ts';
import { executionOf, type RunArguments, type Source, sourceOf } from './run-arguments.ts';

export interface PythonArguments extends Source, RunArguments {
  mode?: 'inline' | 'subprocess';
  args?: string[];
  globals?: Record<string, unknown>;
  dependencies?: string[];
}

export async function executePython(
  call: Call,
  args: PythonArguments,
  services: ExecutionServices,
): Promise<Outcome<ExecutionFields>> {
  const { code, script_path } = sourceOf(args, call);
  const request = { kind: args.mode ?? 'inline', code, script_path, args: args.args, globals: args.globals };
  const requirements = args.dependencies ? await parseRequirements(args.dependencies) : [];
  const dependencies = requirements.length > 0 ? { requirements, constraints: [], notices: [] } : undefined;
  return execute(call, executionOf(args, call, request, dependencies), services);
}
