import {
  type ListResourcesResult,
  ProtocolError,
  ProtocolErrorCode,
  type ReadResourceResult,
  ResourceNotFoundError,
} from '@modelcontextprotocol/server';
import type { Caller } from '../../core/caller.ts';
import type { Core } from '../../core/core.ts';
import { listWorkspaces } from '../../core/files/list-workspaces.ts';
import { readWhole } from '../../core/files/read-whole.ts';
import { failureOf, type Outcome } from '../../core/outcome.ts';
import { NAME } from '../../policy/schema.ts';
import { unescapePart } from '../../telemetry/secrets.ts';

export const resourceTemplates = [
  {
    uriTemplate: 'workspace://{session}/{+path}',
    name: 'workspace',
    title: 'Workspace files',
    description: "A file of a session's workspace, of up to 1 MB, or a folder's entries.",
  },
];

/** What is wrong with the URI. Any other failure is the server's. */
const CALLERS_FAULTS: string[] = [
  'invalid_argument',
  'invalid_path',
  'path_outside_workspace',
  'not_a_directory',
  'not_a_file',
  'permission_denied',
  'too_large',
];
const FOLDER = 'text/uri-list';

export async function listResources(core: Core, caller: Caller, cursor?: string): Promise<ListResourcesResult> {
  const { result } = await core.run({
    caller: { ...caller, leavesNotices: true },
    name: 'resources/list',
    operation: listWorkspaces,
    args: { cursor },
  });
  if (result.status !== 'ok') throw protocolErrorOf(result, '');
  const typeOf = await mediaTypes();
  const resources = result.entries.map(({ session, path, size }) =>
    path === undefined
      ? { uri: uriOf(session, ''), name: `${session}/`, mimeType: FOLDER }
      : { uri: uriOf(session, path), name: path, size, mimeType: typeOf(path) },
  );
  return { resources, nextCursor: result.next_cursor };
}

export async function readResource(core: Core, caller: Caller, uri: string): Promise<ReadResourceResult> {
  const [, session = '', escaped = ''] = /^workspace:\/\/([^/]+)\/?(.*)$/s.exec(uri) ?? [];
  if (!NAME.test(session)) throw new ResourceNotFoundError(uri);
  const path = unescapePart(escaped) || '.';
  const mimeType = (await mediaTypes())(path);
  const args = { session, path, asBytes: /^(image\/(png|jpeg)|application\/pdf)$/.test(mimeType ?? '') };
  const { result } = await core.run({
    caller: { ...caller, leavesNotices: true },
    name: 'resources/read',
    operation: readWhole,
    args,
  });
  if (result.status !== 'ok') throw protocolErrorOf(result, uri);
  const { content } = result;
  if ('text' in content) return { contents: [{ uri, mimeType: mimeType ?? 'text/plain', text: content.text }] };
  if ('bytes' in content)
    return {
      contents: [{ uri, mimeType: mimeType ?? 'application/octet-stream', blob: content.bytes.toString('base64') }],
    };
  const lines = content.entries.map((entry) => uriOf(session, entry.path) + (entry.type === 'directory' ? '/' : ''));
  if (content.more) lines.push('# There are more: list_directory gives them all.');
  return { contents: [{ uri, mimeType: FOLDER, text: lines.join('\r\n') }] };
}

function uriOf(session: string, path: string): string {
  return `workspace://${session}/${path.split('/').map(encodeURIComponent).join('/')}`;
}

/** The table is large, so it is loaded by the first client that asks. It has no entry for Python. */
async function mediaTypes(): Promise<(path: string) => string | undefined> {
  const { lookup } = await import('mime-types');
  return (path) => (/\.py$/i.test(path) ? 'text/x-python' : lookup(`/${path}`) || undefined);
}

function protocolErrorOf(outcome: Outcome, uri: string): ProtocolError {
  const { code, message, next_step } = failureOf(outcome);
  if (code === 'unknown_session' || code === 'not_found') return new ResourceNotFoundError(uri, message);
  const kind = CALLERS_FAULTS.includes(code) ? ProtocolErrorCode.InvalidParams : ProtocolErrorCode.InternalError;
  return new ProtocolError(kind, `${message} ${next_step}`, { code });
}
