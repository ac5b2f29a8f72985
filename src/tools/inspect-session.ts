import { z } from 'zod';
import { inspectSession } from '../core/sessions/inspect-session.ts';
import { defineTool } from './define.ts';
import { allowedHosts, changes, count, inSession, megabytes, time } from './fields.ts';

const amounts = z.object({ memory_mb: megabytes, disk_mb: megabytes, history_mb: megabytes, processes: count });
const checkpoint = z.object({
  checkpoint: z.int().min(1).describe('For undo: the state before this call.'),
  time,
  call: z.string(),
  counts: changes.shape.counts,
});

const execution = z.object({
  time,
  kind: z.string().describe('`inline`, `subprocess`, `shell`, `rewind` or `reset`.'),
  code: z.string(),
  status: z.string(),
  checkpoint: checkpoint.shape.checkpoint.optional(),
  undone: z.boolean().describe('An undo has taken back its changes to files, or its variables.'),
});

export const inspectSessionTool = defineTool({
  name: 'inspect_session',
  title: 'Inspect a session',
  description:
    "Gives a session's shared folders and its use of its limits, and on request its variables, packages, undo checkpoints and recent code. " +
    'It changes nothing. If it fails, call health_check.',
  effect: 'reads',
  idempotent: true,
  input: {
    include: z
      .array(z.enum(['variables', 'packages', 'checkpoints', 'executions']))
      .optional()
      .describe('The lists to add.'),
    ...inSession,
  },
  output: {
    environment: z.string(),
    python_version: z.string(),
    working_directory: z.string(),
    shares: z.array(z.string()),
    allowed_hosts: allowedHosts,
    usage: amounts,
    limits: amounts.extend({ cpus: z.number().min(0).describe('In cores.') }),
    variables: z.array(z.object({ name: z.string(), type: z.string(), summary: z.string() })),
    packages: z.array(z.object({ name: z.string(), version: z.string(), in_image: z.boolean() })),
    checkpoints: z.array(checkpoint).describe('Newest first.'),
    executions: z.array(execution).describe('Newest first.'),
  },
  operation: inspectSession,
});
