import { z } from 'zod';
import { execute } from '../core/execution/execute.ts';
import { parseRequirements } from '../core/packages/requirement.ts';
import { defineTool } from './define.ts';
import {
  executionFields,
  executionOf,
  jsonValues,
  processText,
  runOptions,
  sourceFields,
  sourceOf,
} from './run-options.ts';

export const executePython = defineTool({
  name: 'execute_python',
  title: 'Run Python',
  description:
    'Runs Python in a sandbox, for computing, data work and plots. Variables and files last from call to call. ' +
    'Returns the output, the value of a last bare expression, figures as images, and the files that changed. Top-level await works. ' +
    'Well-known imports are installed first. There is no network but for hosts that the operator allows. ' +
    'Code that deletes files or starts programs needs `confirm`; `dry_run` shows the effect of any code without keeping it, and undo reverses changes to files. ' +
    'After `raised`, correct the code: what ran before the error stands. After `running`, call get_job.',
  effect: 'destroys',
  idempotent: false,
  openWorld: true,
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
  async run(args, call) {
    const { code, script_path } = sourceOf(args, call);
    const request = { kind: args.mode ?? 'inline', code, script_path, args: args.args, globals: args.globals };
    const requirements = args.dependencies ? await parseRequirements(args.dependencies) : [];
    const dependencies = requirements.length > 0 ? { requirements, constraints: [], notices: [] } : undefined;
    return execute(call, executionOf(args, call, request, dependencies));
  },
});
