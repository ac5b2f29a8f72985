import { isUtf8 } from 'node:buffer';
import { posix } from 'node:path';
import { lookup } from 'mime-types';
import { hasCode, PymcpError } from '../../base/errors.ts';
import type { Call } from '../../core/call.ts';
import { addFile } from '../../core/files/add-file.ts';
import { createDirectory } from '../../core/files/create-directory.ts';
import { deleteFile } from '../../core/files/delete-file.ts';
import { listDirectory } from '../../core/files/list-directory.ts';
import { readWhole } from '../../core/files/read-whole.ts';
import { failureOf, ok, type Outcome } from '../../core/outcome.ts';
import type { Services } from '../../core/services.ts';
import { WORKSPACE } from '../../fs-guard/path.ts';
import { unescapePart } from '../../telemetry/secrets.ts';
import { sendFrame } from '../console/frame.ts';
import { readJson } from '../http/bodies.ts';
import { callerOf, type RequestContext } from '../http/context.ts';
import { send } from '../http/file-routes.ts';
import { sendFailure, sendJson } from '../http/responses.ts';
import { handle, type Router } from '../http/router.ts';
import { withFormFile } from './form-file.ts';
import { findByName, findMatches } from './search.ts';

const MAX_ENTRIES = 10_000;
/** Open WebUI makes a blob of its own origin from a file, so no type is given that can run a script. */
const INERT = /^(image\/(png|jpeg|gif|webp|bmp|avif)|application\/pdf|(audio|video)\/[\w.-]+)$/;

type Work = (call: Call, services: Services) => Promise<Outcome<object>>;

/** Open WebUI's attachments and file browser. These are the person's own actions, and no tool of the model's. */
export function addFileRoutes(router: Router): void {
  const query = ({ url }: RequestContext, key: string): string => url.searchParams.get(key) ?? '';
  const route = (method: string, path: string, answer: (context: RequestContext) => Promise<void> | void): void =>
    void router.on(
      method,
      `/files/${path}`,
      handle(async (context) => answer(context)),
    );

  // With no `home`, Open WebUI does not start a sandbox at each turn to look for instructions in it.
  route('GET', 'cwd', ({ response }) =>
    sendJson(response, 200, { cwd: WORKSPACE, root: { path: WORKSPACE, label: 'workspace' } }),
  );
  route('POST', 'cwd', ({ response }) => sendJson(response, 200, { cwd: WORKSPACE }));
  route('GET', 'list', (context) =>
    act(
      context,
      'list_directory',
      orElse({ entries: [] }, (call) => list(call, query(context, 'directory'))),
    ),
  );
  route('GET', 'search', (context) =>
    act(
      context,
      'list_directory',
      orElse({ results: [] }, (call) => findByName(call, context.url.searchParams)),
    ),
  );
  route('GET', 'matches', (context) =>
    act(
      context,
      'search_files',
      orElse({ results: [], next_offset: null }, (call) => findMatches(call, context.url.searchParams)),
    ),
  );
  route('GET', 'read', (context) => act(context, 'read_file', (call) => readText(call, query(context, 'path'))));
  route('GET', 'view', (context) => {
    const [path, session] = [query(context, 'path'), chatOf(context)];
    return send(context, { session, path }, callerOf(context), INERT.exec(lookup(path) || '')?.[0]);
  });
  route('GET', 'serve/*', (context) => {
    const path = unescapePart(context.url.pathname.replace(/^.*?\/files\/serve/, ''));
    return sendFrame({ ...context, url: new URL('http://server') }, callerOf(context), chatOf(context), path);
  });
  route('POST', 'archive', async (context) => {
    const { paths } = ((await readJson(context)) ?? {}) as { paths?: unknown[] };
    if (paths?.length !== 1)
      throw new PymcpError('invalid_argument', 'One file or folder can be downloaded at a time.');
    return send(context, { session: chatOf(context), path: String(paths[0]), asArchive: true });
  });
  route('POST', 'upload', (context) => act(context, 'upload', (call, services) => upload(context, call, services)));
  route('POST', 'mkdir', async (context) => {
    const { path = '' } = ((await readJson(context)) ?? {}) as { path?: string };
    return act(context, 'create_directory', (call) => createDirectory(call, { path: String(path) }));
  });
  route('DELETE', 'delete', (context) => act(context, 'delete_file', (call) => remove(call, query(context, 'path'))));
  route('POST', 'move', ({ response }) =>
    sendJson(response, 501, { detail: 'Files cannot be moved or renamed from here. Ask the assistant to do it.' }),
  );
}

function chatOf({ chat }: RequestContext): string {
  if (chat) return chat;
  throw new PymcpError(
    'invalid_argument',
    'The request names no chat, and each chat has its own files.',
    'Ask the operator to give the connection a context for each chat, as docs/chat.md shows.',
  );
}

async function act(context: RequestContext, name: string, work: Work): Promise<void> {
  const { result } = await context.core.run<object, object>({
    caller: callerOf(context),
    name,
    args: { session: chatOf(context) },
    operation: (call, _, services) => work(call, services),
  });
  if (result.status === 'ok') sendJson(context.response, 200, result);
  else sendFailure(context.response, failureOf(result));
}

/** Looking at a chat that has no session yet must not make one. */
function orElse(empty: object, work: Work): Work {
  return (call, services) =>
    call.session({ mustExist: true }).then(
      () => work(call, services),
      (error: unknown) => (hasCode(error, 'unknown_session') ? ok(empty) : Promise.reject(error)),
    );
}

async function list(call: Call, path: string): Promise<Outcome<object>> {
  const entries = [];
  for (let cursor: string | undefined = ''; cursor !== undefined; ) {
    const page = await listDirectory(call, { path: path || WORKSPACE, limit: 1000, cursor });
    for (const { path: each, type, size, modified } of page.entries ?? [])
      entries.push({
        name: posix.basename(each),
        type: type === 'directory' ? type : 'file',
        size,
        modified: Date.parse(modified) / 1000,
      });
    if (entries.length > MAX_ENTRIES) throw new PymcpError('too_large', `The folder has over ${MAX_ENTRIES} entries.`);
    cursor = page.next_cursor;
  }
  return ok({ entries });
}

async function readText(call: Call, path: string): Promise<Outcome<object>> {
  const { content } = await readWhole(call, { path, asBytes: true });
  if (!content || !('bytes' in content)) throw new PymcpError('is_a_directory', 'That is a folder.');
  // The editor saves what it was given as UTF-8. So a byte order mark stays in, and no other encoding is offered.
  if (isUtf8(content.bytes) && !content.bytes.includes(0)) return ok({ path, content: content.bytes.toString() });
  throw new PymcpError('binary_file', 'That is not a text file in UTF-8.', 'Download it instead.');
}

/** Open WebUI gives an attachment a name that is free. Its editor saves by uploading over the file, which undo reverses. */
function upload(context: RequestContext, call: Call, services: Services): Promise<Outcome<object>> {
  const folder = call.path(context.url.searchParams.get('directory') || WORKSPACE);
  return withFormFile(context, async (file) => {
    if (!file.name) throw new PymcpError('invalid_path', 'The file has no name.', 'Give it one, and upload it again.');
    call.details.path = `${folder}/${file.name}`;
    const probe = (await call.sandbox()).request('scan', { path: call.path(`${folder}/${file.name}`), follow: false });
    const replace = await probe.then(Boolean, () => false);
    const target = { session: chatOf(context), folder, label: 'upload in the chat' };
    const { path } = await addFile(call, { ...target, ...file, replace }, services);
    return ok({ path: `${WORKSPACE}/${path}`, size: file.size });
  });
}

async function remove(call: Call, path: string): Promise<Outcome<object>> {
  const session = await call.session({ mustExist: true });
  await deleteFile(call, { path, recursive: true });
  await session.inbox.add({ notes: [`In the file browser, the user deleted ${JSON.stringify(path)}.`] });
  return ok({ path });
}
