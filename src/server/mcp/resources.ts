import { posix } from 'node:path';
import {
  type ListResourcesResult,
  ProtocolError,
  ProtocolErrorCode,
  type ReadResourceResult,
  ResourceNotFoundError,
} from '@modelcontextprotocol/server';
import { decode, detectEncoding, markLength } from '../../base/encodings.ts';
import { asPymcpError, type ErrorCode, hasCode, PymcpError } from '../../base/errors.ts';
import { MB, speltOut } from '../../base/text.ts';
import { type GuardedPath, shownPath, WORKSPACE } from '../../fs-guard/path.ts';
import { unescapePart } from '../../telemetry/secrets.ts';
import { NAME } from '../../policy/schema.ts';
import { Call, type Caller } from '../../core/call.ts';
import type { Runtime } from '../../core/core.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';

export const resourceTemplates = [
  {
    uriTemplate: 'workspace://{session}/{+path}',
    name: 'workspace',
    title: 'Workspace files',
    description: "A file of a session's workspace, of up to 1 MB, or a folder's entries.",
  },
];

const MAX_BYTES = MB;
const PAGE = 500;
/** What is wrong with the URI. Any other failure is the server's. */
const CALLERS_FAULTS: ErrorCode[] = [
  'invalid_path',
  'path_outside_workspace',
  'not_a_directory',
  'not_a_file',
  'permission_denied',
  'too_large',
];
const TYPES: Record<string, string> = {
  '.csv': 'text/csv',
  '.html': 'text/html',
  '.jpeg': 'image/jpeg',
  '.jpg': 'image/jpeg',
  '.json': 'application/json',
  '.md': 'text/markdown',
  '.pdf': 'application/pdf',
  '.png': 'image/png',
  '.py': 'text/x-python',
  '.svg': 'image/svg+xml',
};

function uriOf(session: string, path: string): string {
  return `workspace://${session}/${speltOut(path).split('/').map(encodeURIComponent).join('/')}`;
}

function typeOf(path: string): string | undefined {
  return TYPES[posix.extname(path).toLowerCase()];
}

/** Each session's workspace as a folder, and the files of those that are live. Listing starts no sandbox. */
export async function listResources(runtime: Runtime, { profile }: Caller, cursor = ''): Promise<ListResourcesResult> {
  const [, from = '', after] = /^([\w.-]+):((?:[0-9a-f]{2})*)$/.exec(cursor) ?? [];
  if (cursor && after === undefined)
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, 'That cursor is not one of this server.');
  const sessions = await runtime.sessions();
  const names = (await sessions.list(profile.principal)).map(({ name }) => name).filter((name) => name >= from);
  const resources: ListResourcesResult['resources'] = [];
  for (const name of names.sort()) {
    const resumed = name === from ? (after ?? '') : '';
    if (resources.length >= PAGE) return { resources, nextCursor: `${name}:` };
    if (!resumed) resources.push({ uri: uriOf(name, ''), name: `${name}/`, mimeType: 'text/uri-list' });
    const request = { path: WORKSPACE as GuardedPath, recursive: true, limit: PAGE, after: resumed };
    const page = await sessions
      .liveSandbox(profile.principal, name)
      ?.call('list_folder', request)
      .catch(() => undefined);
    for (const { path, type, size } of page?.entries ?? []) {
      const shown = runtime.passedSecrets.mask(speltOut(path));
      if (type === 'file') resources.push({ uri: uriOf(name, shown), name: shown, size, mimeType: typeOf(path) });
    }
    if (page?.next) return { resources, nextCursor: `${name}:${page.next}` };
  }
  return { resources };
}

export async function readResource(runtime: Runtime, caller: Caller, uri: string): Promise<ReadResourceResult> {
  const [, session = '', path = ''] = /^workspace:\/\/([^/]+)\/?(.*)$/s.exec(uri) ?? [];
  if (!NAME.test(session)) throw new ResourceNotFoundError(uri);
  const call = new Call(runtime, caller, 'resources/read', { session });
  let outcome = 'ok';
  try {
    const file = call.path(unescapePart(path) || '.');
    const sandbox = await (await call.session({ mustExist: true })).sandbox();
    const content = await readFile(sandbox, file).catch((error: unknown) => {
      if (hasCode(error, 'is_a_directory')) return readFolder(sandbox, session, file);
      throw error;
    });
    return {
      contents: [
        { uri, ...('text' in content ? { ...content, text: runtime.passedSecrets.mask(content.text) } : content) },
      ],
    };
  } catch (error) {
    const { code, nextStep } = asPymcpError(error);
    const message = runtime.passedSecrets.mask(speltOut(asPymcpError(error).message));
    if (!(error instanceof PymcpError))
      runtime.log.error('A resource could not be read.', { stack: (error as Error).stack });
    outcome = 'failed';
    if (code === 'unknown_session' || code === 'not_found') throw new ResourceNotFoundError(uri, message);
    const kind = CALLERS_FAULTS.includes(code) ? ProtocolErrorCode.InvalidParams : ProtocolErrorCode.InternalError;
    throw new ProtocolError(kind, `${message} ${nextStep}`, { code });
  } finally {
    runtime.audit.note(call.entry('call', outcome));
    call.end();
  }
}

type Content = { mimeType: string } & ({ text: string } | { blob: string });

async function readFile(sandbox: Sandbox, path: GuardedPath): Promise<Content> {
  const { body, size } = await sandbox.call('read', { path, offset: 0, length: MAX_BYTES });
  if (size > MAX_BYTES)
    throw new PymcpError(
      'too_large',
      `${shownPath(path)} is larger than 1 MB.`,
      'Use read_file, export_file or `pymcp cp`.',
    );
  const encoding = /^(image\/(png|jpeg)|application\/pdf)$/.test(typeOf(path) ?? '') ? undefined : detectEncoding(body);
  if (!encoding) return { mimeType: typeOf(path) ?? 'application/octet-stream', blob: body.toString('base64') };
  return {
    mimeType: typeOf(path) ?? 'text/plain',
    text: decode(body.subarray(markLength(body, encoding)), encoding).toWellFormed(),
  };
}

async function readFolder(sandbox: Sandbox, session: string, path: GuardedPath): Promise<Content> {
  const { entries, next } = await sandbox.call('list_folder', { path, recursive: false, limit: 1000, after: '' });
  const lines = entries.map((entry) => uriOf(session, entry.path) + (entry.type === 'directory' ? '/' : ''));
  return {
    mimeType: 'text/uri-list',
    text: [...lines, ...(next ? ['# There are more: list_directory gives them all.'] : [])].join('\r\n'),
  };
}
