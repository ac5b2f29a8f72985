import { z } from 'zod';
import { MB } from '../../base/text.ts';
import { sessionName } from '../../tools/fields.ts';
import { processText } from '../../tools/run-options.ts';

/** The body of `POST /api/runs`. */
export const runBody = z.strictObject({
  code: z
    .string()
    .max(4 * MB)
    .optional(),
  script: z.string().optional(),
  args: z.array(processText).max(10_000).default([]),
  pythonpath: z.array(z.string()).max(100).default([]),
  requirements: z
    .array(z.object({ text: z.string(), editable: z.boolean().default(false) }))
    .max(2000)
    .default([]),
  constraints: z.array(z.string()).max(2000).default([]),
  /** The run waits for `POST /api/runs/ID/files`. */
  upload: z.boolean().default(false),
  session: sessionName.optional(),
  environment: sessionName.optional(),
  timeout_secs: z.number().min(1).max(86_400).default(86_400),
  dry_run: z.boolean().default(false),
  /** Keep the output for the result, as a tool call does, instead of streaming it. */
  capture: z.boolean().default(false),
});

export type RunBody = z.input<typeof runBody>;

/** One line of its response. Output is base64. */
export interface RunEvent {
  run?: string;
  question?: string;
  /** For approval in the console. It says where. */
  waiting?: string;
  started?: true;
  stdout?: string;
  stderr?: string;
  result?: Record<string, unknown>;
}
