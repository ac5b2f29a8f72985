import { z } from 'zod';
import { executeShell } from '../core/execution/execute-shell.ts';
import { defineTool } from './define.ts';
import { executionFields, isProcessText, NOT_PROCESS_TEXT, runOptions } from './run-options.ts';

const MAX_COMMAND_BYTES = 1_000_000;

export const executeShellTool = defineTool({
  name: 'execute_shell',
  title: 'Run a shell command',
  description:
    "Runs a shell command in the session's sandbox, never on the host. " +
    'It can delete files, so it needs `confirm`, or `dry_run` to see its effect without keeping it. ' +
    'After `raised`, read `stderr` and `exit_code`. After `running`, call get_job.',
  effect: 'destroys',
  idempotent: false,
  openWorld: true,
  offered: (settings) => settings.system_access,
  input: {
    command: z
      .string()
      .max(MAX_COMMAND_BYTES)
      .refine(isProcessText, NOT_PROCESS_TEXT)
      .refine((text) => Buffer.byteLength(text) <= MAX_COMMAND_BYTES, 'is longer than 1,000,000 bytes')
      .describe('The command line.'),
    ...runOptions,
  },
  output: executionFields,
  operation: executeShell,
});
