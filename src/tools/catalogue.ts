import { z } from 'zod';
import type { Settings } from '../policy/settings.ts';
import { analyzeCode } from './analyze-code.ts';
import { cancelJob } from './cancel-job.ts';
import { createDirectory } from './create-directory.ts';
import type { Tool } from './define.ts';
import { deleteFile } from './delete-file.ts';
import { deleteSession } from './delete-session.ts';
import { editFile } from './edit-file.ts';
import { executePython } from './execute-python.ts';
import { executeShell } from './execute-shell.ts';
import { exportFile } from './export-file.ts';
import { everyResult } from './fields.ts';
import { getJob } from './get-job.ts';
import { getMetrics } from './get-metrics.ts';
import { healthCheck } from './health-check.ts';
import { inspectSession } from './inspect-session.ts';
import { installPackages } from './install-packages.ts';
import { listDirectory } from './list-directory.ts';
import { listEnvironments } from './list-environments.ts';
import { listJobs } from './list-jobs.ts';
import { listSessions } from './list-sessions.ts';
import { readFile } from './read-file.ts';
import { resetSession } from './reset-session.ts';
import { undo } from './undo.ts';
import { uninstallPackages } from './uninstall-packages.ts';
import { writeFile } from './write-file.ts';

export const allTools: Tool[] = [
  executePython,
  executeShell,
  getJob,
  listJobs,
  cancelJob,
  analyzeCode,
  readFile,
  writeFile,
  editFile,
  listDirectory,
  createDirectory,
  deleteFile,
  exportFile,
  installPackages,
  uninstallPackages,
  listSessions,
  inspectSession,
  resetSession,
  deleteSession,
  undo,
  listEnvironments,
  healthCheck,
  getMetrics,
];

export function offeredTools(settings: Settings): Tool[] {
  return allTools.filter((tool) => tool.offered?.(settings) ?? true);
}

export interface JsonSchema {
  type: 'object';
  properties: Record<string, Record<string, unknown>>;
  required?: string[];
}

export interface Listing {
  name: string;
  title: string;
  description: string;
  inputSchema: JsonSchema;
  outputSchema: JsonSchema;
  annotations: Record<'readOnlyHint' | 'destructiveHint' | 'idempotentHint' | 'openWorldHint', boolean>;
}

/** As `tools/list` gives it. */
export function listingOf(tool: Tool): Listing {
  const { name, title, description, effect } = tool;
  const fields = Object.entries({ ...everyResult, ...tool.output });
  return {
    name,
    title,
    description,
    inputSchema: jsonSchema(tool.schema) as unknown as JsonSchema,
    // Open, so that a later release can add fields.
    outputSchema: {
      type: 'object',
      properties: Object.fromEntries(fields.map(([key, field]) => [key, jsonSchema(field)])),
      required: ['status'],
    },
    annotations: {
      readOnlyHint: effect === 'reads',
      destructiveHint: effect === 'destroys',
      idempotentHint: tool.idempotent,
      openWorldHint: tool.openWorld ?? false,
    },
  };
}

// Most result fields are shared by several tools, and converting them is much of the time to the first listing.
const converted = new Map<z.ZodType, Record<string, unknown>>();

function jsonSchema(schema: z.ZodType): Record<string, unknown> {
  const known = converted.get(schema);
  if (known) return known;
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: 'input' });
  converted.set(schema, rest);
  return rest;
}
