import { PymcpError } from '../../base/errors.ts';
import type { GuardedPath } from '../../fs-guard/path.ts';
import type { Call } from '../call.ts';
import type { Execution } from './execute.ts';

export interface Source {
  code?: string;
  script_path?: string;
}

/** What running Python and running a shell command have in common. */
export interface RunArguments {
  stdin?: string;
  cwd?: string;
  env?: Record<string, string>;
  timeout_secs?: number;
  wait_secs?: number;
  background?: boolean;
}

export function sourceOf(args: Source, call: Call): { code?: string; script_path?: GuardedPath } {
  if ((args.code === undefined) === (args.script_path === undefined)) {
    throw new PymcpError('invalid_argument', 'Give exactly one of `code` and `script_path`.');
  }
  return args.script_path === undefined ? { code: args.code } : { script_path: call.path(args.script_path) };
}

export function executionOf(
  args: RunArguments,
  call: Call,
  request: Execution['request'],
  dependencies?: Execution['dependencies'],
): Execution {
  return {
    request: {
      stdin: args.stdin,
      env: args.env,
      cwd: args.cwd === undefined ? undefined : call.path(args.cwd),
      ...request,
    },
    dependencies,
    timeoutSecs: args.timeout_secs ?? (args.background ? 3600 : 300),
    waitSecs: args.wait_secs ?? (args.background ? 0 : undefined),
  };
}
