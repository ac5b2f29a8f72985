import { z } from 'zod';
import { MB } from '../base/text.ts';
import { asJob, changes, flag, gated, inSession, megabytes, path, waitSecs } from './fields.ts';

export const isProcessText = (text: string): boolean => !text.includes('\0') && text.isWellFormed();
export const NOT_PROCESS_TEXT = 'holds a NUL or half a character';

/** For what becomes an argument or a variable of a process. */
export const processText = z.string().max(100_000).refine(isProcessText, NOT_PROCESS_TEXT);

export const sourceFields = {
  code: z
    .string()
    .max(4 * MB)
    .optional()
    .describe('Python source.'),
  script_path: path('A Python file, in place of `code`.').optional(),
};

export const runOptions = {
  stdin: z
    .string()
    .max(8 * MB)
    .optional()
    .describe('Text for standard input.'),
  cwd: path('The working folder, for this call.').optional(),
  env: z
    .record(z.string().regex(/^[A-Za-z_]\w*$/, 'is not a variable name'), processText)
    .optional()
    .describe('Variables, for this call.'),
  timeout_secs: z
    .number()
    .min(1)
    .max(86_400)
    .optional()
    .describe('Seconds until it is stopped. Default 300, or 3600 in the background.'),
  wait_secs: waitSecs('usually 45'),
  background: flag('Answer at once, with a job.'),
  ephemeral: flag('Run in an empty sandbox of its own, and keep nothing.'),
  ...inSession,
  dry_run: flag('Run it on a private copy, and report the changes.'),
  confirm: gated.confirm,
};

// Without a further keyword, zod would fold the branches into a list of types, which some clients cannot read.
const branches = ['object', 'string', 'number', 'boolean', 'null'].map((type) => ({ type }));
const anyJson = z.unknown().meta({ anyOf: [...branches, { type: 'array', minItems: 0 }] });
export const jsonValues = z.record(z.string(), anyJson);

export const executionFields = {
  stdout: z.string(),
  stderr: z.string(),
  result: z.string().describe('The repr of a last bare expression.'),
  result_json: anyJson.meta({ ...anyJson.meta(), description: 'The same, where it has a small JSON form.' }),
  exception: z.object({ type: z.string(), message: z.string(), traceback: z.string() }),
  exit_code: z.int().min(0).describe('128 plus the number, after a signal.'),
  images: z.array(z.string()).describe('The paths of the originals.'),
  outputs: z
    .array(z.object({ path: z.string(), mime_type: z.string() }))
    .describe('Pages and other files that the code showed, for the user.'),
  changes,
  reached: z
    .object({ hosts: z.array(z.string()), tools: z.array(z.string()) })
    .describe('Where the code sent something. Undo cannot take that back.'),
  diffs: z.array(z.object({ path: z.string(), diff: z.string() })).describe('Of text files that a dry run changed.'),
  earlier_output: z.string().describe('What threads and background processes printed between calls.'),
  state_lost: z.boolean().describe('The interpreter was lost. Notices say which variables came back.'),
  peak_memory_mb: megabytes,
  output_path: z.string().describe('The whole of cut output, for read_file.'),
  log: z.string().describe("The installer's, if dependencies could not be installed."),
  ...asJob,
};
