import { z } from 'zod';
import { shorten } from '../base/text.ts';
import type { Profile } from '../policy/profile.ts';
import type { Settings } from '../policy/settings.ts';
import { analyzeCodeTool } from './analyze-code.ts';
import { applyChangesTool } from './apply-changes.ts';
import { cancelJobTool } from './cancel-job.ts';
import { createDirectoryTool } from './create-directory.ts';
import type { Tool } from './define.ts';
import { deleteFileTool } from './delete-file.ts';
import { deleteSessionTool } from './delete-session.ts';
import { editFileTool } from './edit-file.ts';
import { executePythonTool } from './execute-python.ts';
import { executeShellTool } from './execute-shell.ts';
import { exportFileTool } from './export-file.ts';
import { exportNotebookTool } from './export-notebook.ts';
import { everyResult } from './fields.ts';
import { forkSessionTool } from './fork-session.ts';
import { getJobTool } from './get-job.ts';
import { getMetricsTool } from './get-metrics.ts';
import { healthCheckTool } from './health-check.ts';
import { importFilesTool } from './import-files.ts';
import { inspectSessionTool } from './inspect-session.ts';
import { installPackagesTool } from './install-packages.ts';
import { listDirectoryTool } from './list-directory.ts';
import { listEnvironmentsTool } from './list-environments.ts';
import { listJobsTool } from './list-jobs.ts';
import { listSessionsTool } from './list-sessions.ts';
import { openPreviewTool } from './open-preview.ts';
import { readFileTool } from './read-file.ts';
import { requestAccessTool } from './request-access.ts';
import { requestUploadTool } from './request-upload.ts';
import { resetSessionTool } from './reset-session.ts';
import { searchFilesTool } from './search-files.ts';
import { undoTool } from './undo.ts';
import { uninstallPackagesTool } from './uninstall-packages.ts';
import { writeFileTool } from './write-file.ts';

/** By the name of its method in the library. */
export const tools = {
  executePython: executePythonTool,
  executeShell: executeShellTool,
  getJob: getJobTool,
  listJobs: listJobsTool,
  cancelJob: cancelJobTool,
  analyzeCode: analyzeCodeTool,
  readFile: readFileTool,
  writeFile: writeFileTool,
  editFile: editFileTool,
  listDirectory: listDirectoryTool,
  searchFiles: searchFilesTool,
  createDirectory: createDirectoryTool,
  deleteFile: deleteFileTool,
  requestUpload: requestUploadTool,
  importFiles: importFilesTool,
  applyChanges: applyChangesTool,
  exportFile: exportFileTool,
  exportNotebook: exportNotebookTool,
  openPreview: openPreviewTool,
  requestAccess: requestAccessTool,
  installPackages: installPackagesTool,
  uninstallPackages: uninstallPackagesTool,
  listSessions: listSessionsTool,
  inspectSession: inspectSessionTool,
  forkSession: forkSessionTool,
  resetSession: resetSessionTool,
  deleteSession: deleteSessionTool,
  undo: undoTool,
  listEnvironments: listEnvironmentsTool,
  healthCheck: healthCheckTool,
  getMetrics: getMetricsTool,
};

export const allTools: Tool[] = Object.values(tools);

export function offeredTools(settings: Settings, profile: Profile): Tool[] {
  return allTools.filter((tool) => tool.offered?.(settings, profile) ?? true);
}

const OFFERED_IF = new Map([
  ['execute_shell', 'It is offered only when the server has MCP_ALLOW_SYSTEM_ACCESS=true.'],
  ['import_files', 'It is offered only when a folder is shared. Call request_upload.'],
  ['open_preview', 'On HTTP it is offered only when the server has PYMCP_PREVIEW_URL.'],
  ['request_access', 'It is offered only when the policy has `network.may_request`.'],
  ['show', 'It is offered only to a client that shows MCP Apps. Call export_file.'],
  ['apply_changes', 'It is offered only with a `--writable` folder. The user can run `pymcp diff` and `pymcp apply`.'],
]);

/** `list` is where the caller finds the tools. */
export function noSuchTool(name: string, list: string): string {
  const why = OFFERED_IF.get(name) ?? `${list} names those that exist.`;
  return `There is no tool ${JSON.stringify(shorten(name, 80))}. ${why}`;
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

/** With what its description adds for one principal. */
export function listingFor(tool: Tool, profile: Profile): Listing {
  const listing = { ...listingOf(tool), description: [tool.description, ...(tool.remarks?.(profile) ?? [])].join(' ') };
  const { properties, required } = listing.inputSchema;
  if (!profile.hasChats || !properties.session || required?.includes('session')) return listing;
  const session = { ...properties.session, description: "Leave it out, to use this chat's." };
  return { ...listing, inputSchema: { ...listing.inputSchema, properties: { ...properties, session } } };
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
