import { z } from 'zod';
import { analyzeCode, CHECKS } from '../core/execution/analyze-code.ts';
import { defineTool } from './define.ts';
import { count, inSession } from './fields.ts';
import { sourceFields } from './run-options.ts';

const check = z.enum(CHECKS);
const position = z.int().min(0).describe('Counted from 1.');

export const analyzeCodeTool = defineTool({
  name: 'analyze_code',
  title: 'Analyze Python',
  description:
    "Checks Python without running it: syntax by the session's own interpreter, security, style and complexity. " +
    'Call it to review code. It changes nothing. Checks in `unavailable` need another environment.',
  effect: 'reads',
  idempotent: true,
  input: { ...sourceFields, checks: z.array(check).min(1).optional().describe('Default: all.'), ...inSession },
  output: {
    compiles: z.boolean(),
    findings: z.array(
      z.object({
        check: z.string(),
        rule: z.string(),
        line: position,
        column: position,
        severity: z.string(),
        message: z.string(),
      }),
    ),
    complexity: z.object({
      maintainability_index: z.number().min(0).max(100).describe('From 0 to 100, where higher is better.'),
      functions: z.array(z.object({ name: z.string(), line: position, cyclomatic: count, rank: z.string() })),
    }),
    unavailable: z.array(z.string()).describe("Checks that this environment's image cannot do."),
  },
  operation: analyzeCode,
});
