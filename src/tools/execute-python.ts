import { z } from 'zod';
import { listed } from '../base/text.ts';
import { executePython } from '../core/execution/execute-python.ts';
import { defineTool } from './define.ts';
import { executionFields, jsonValues, processText, runOptions, sourceFields } from './run-options.ts';

export const executePythonTool = defineTool({
  name: 'execute_python',
  title: 'Run Python',
  description:
    'Runs Python in a sandbox. Variables and files last from call to call. ' +
    'Returns the output, the value of a last bare expression, figures as images, and the files that changed. Top-level await works. ' +
    'Well-known imports are installed first. There is no network but for hosts that the operator allows. ' +
    'Code that deletes files or starts programs needs `confirm`; `dry_run` shows the effect of any code without keeping it, and undo reverses changes to files. ' +
    'After `raised`, correct the code: what ran before the error stands. After `running`, call get_job.',
  effect: 'destroys',
  idempotent: false,
  openWorld: true,
  remarks: ({ secrets, mcpServers }) => [
    ...(secrets.length > 0
      ? [
          `These environment variables work as keys for their hosts: ${listed(secrets.map(({ variable, hosts }) => `${variable} (${hosts[0]?.split('@')[0]})`))}.`,
        ]
      : []),
    ...(mcpServers.length > 0
      ? [
          `The module mcp_tools has the tools of these servers as functions, which mcp_tools.search(words) and help() show: ${listed(mcpServers)}.`,
        ]
      : []),
  ],
  input: {
    ...sourceFields,
    mode: z
      .enum(['inline', 'subprocess'])
      .optional()
      .describe('`inline` (default) keeps variables. `subprocess` is a fresh interpreter.'),
    args: z.array(processText).max(1000).optional().describe('Command-line arguments.'),
    globals: jsonValues.optional().describe('Variables to set first.'),
    dependencies: z.array(z.string()).max(200).optional().describe('Packages to install first.'),
    ...runOptions,
  },
  output: executionFields,
  operation: executePython,
});
