import { z } from 'zod';
import { NAME, NAME_RULE } from '../policy/schema.ts';

// Arguments and result fields that several tools share.

export const flag = (about: string) => z.boolean().optional().describe(about);
export const path = (about: string) => z.string().max(4096).describe(about);
export const sessionName = z.string().regex(NAME, NAME_RULE);
export const time = z.string().describe('ISO 8601, UTC.');
export const bytes = z.int().min(0).describe('In bytes.');
export const count = z.int().min(0).describe('A count.');
export const milliseconds = z.number().min(0).describe('In milliseconds.');
export const megabytes = z.number().min(0).describe('In MB.');

export const inSession = {
  session: sessionName.optional().describe('`new` makes one. Default: yours.'),
  // Not as a pattern, which every tool's listing would repeat.
  environment: z
    .string()
    .refine((name) => NAME.test(name), NAME_RULE)
    .optional()
    .describe('For a new session.'),
};

export const gated = {
  dry_run: flag('Only preview.'),
  confirm: flag('Allow destruction.'),
};

export const jobId = z.string().max(100).describe('From a result with the status `running`.');

export const waitSecs = (fallback: string) =>
  z.number().min(0).max(3600).optional().describe(`Seconds until \`running\`. Default ${fallback}.`);

const paths = z.array(z.string());

export const changes = z
  .object({
    created: paths,
    modified: paths,
    deleted: paths,
    counts: z.object({ created: count, modified: count, deleted: count }),
  })
  .describe(
    'Workspace-relative paths, the first 100 of each kind, and how many there are in all. `.git`, a cache or an environment is listed as one.',
  );

export const allowedHosts = z
  .array(z.object({ host: z.string(), expires: time }))
  .describe('Those that a person has opened for the session.');

export const distributions = z.array(z.object({ name: z.string(), version: z.string() }));

export const encoding = (description: string) => z.string().optional().describe(description);

export const variableNames = z
  .object({ kept: z.array(z.string()), lost: z.array(z.string()) })
  .describe('Those that were saved, and those that could not be.');

export const asJob = {
  job_id: z.string().describe('Set once it has become a job.'),
  next_cursor: z.string().describe('For get_job, to get only later output.'),
  duration_ms: milliseconds,
  truncated: z.boolean().describe('Output was cut to its head and tail.'),
};

export const everyResult = {
  status: z.enum(['ok', 'running', 'raised', 'timeout', 'out_of_memory', 'cancelled', 'needs_confirmation', 'failed']),
  session: z.string(),
  notices: z.array(z.string()),
  error: z.object({ code: z.string(), message: z.string(), next_step: z.string(), retryable: z.boolean() }),
  preview: z.string().describe('What would be done.'),
  dry_run: z.boolean(),
  job_id: asJob.job_id,
};
