import type { IncomingMessage, ServerResponse } from 'node:http';
import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { asPymcpError, type ErrorCode, PymcpError } from '../../base/errors.ts';
import { JsonText } from '../../base/json.ts';
import { collectAfter } from '../../base/memory.ts';
import { MB, shorten, speltOut } from '../../base/text.ts';
import type { Secrets } from '../../telemetry/secrets.ts';
import type { Profile } from '../../policy/profile.ts';
import { Abandoned, Call, type Caller, type CommonArguments, type Peer } from '../../core/call.ts';
import type { Runtime } from '../../core/core.ts';

/** A request whose principal is known, on the control socket or on HTTP. */
export interface Visit {
  runtime: Runtime;
  profile: Profile;
  request: IncomingMessage;
  response: ServerResponse;
  url: URL;
  /** Where the client reaches this server. Absent on the control socket. */
  origin?: string;
  /** It came with a link's secret, and no token. */
  byLink?: boolean;
}

const STATUSES: Partial<Record<ErrorCode, number>> = {
  unauthorized: 401,
  forbidden: 403,
  path_outside_workspace: 403,
  not_found: 404,
  unknown_session: 404,
  unknown_job: 404,
  transfer_aborted: 408,
  file_changed: 409,
  session_held: 409,
  session_busy: 409,
  too_large: 413,
  rate_limited: 429,
  internal_error: 500,
  disk_limit: 507,
};

const LINGER_MS = 2000;

export function sendJson(response: ServerResponse, status: number, value: object): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(value));
}

export function sendError(response: ServerResponse, error: unknown, secrets: Secrets): void {
  const failure = asPymcpError(error);
  const fields = secrets.maskAll({ ...failure.fields, message: speltOut(failure.message) });
  if (response.headersSent) return void response.destroy();
  if (failure.code === 'unauthorized') response.setHeader('www-authenticate', 'Bearer realm="pymcp"');
  if (fields.retryable) response.setHeader('retry-after', '1');
  const status = STATUSES[failure.code] ?? (fields.retryable ? 503 : 400);
  const value = { status: 'failed', error: fields };
  if (response.req.complete) return sendJson(response, status, value);
  // The rest of the body is not waited for. But a client that is still sending would see a close before the answer.
  const answer = Buffer.from(JSON.stringify(value));
  response.writeHead(status, {
    'content-type': 'application/json',
    'content-length': answer.length,
    connection: 'close',
  });
  response.write(answer);
  const linger = setTimeout(() => response.end(), LINGER_MS).unref();
  response.req.resume().once('end', () => response.end());
  response.once('close', () => clearTimeout(linger));
}

/** The body, which fails if the client falls silent in it. Time that the server takes to use it does not count. */
export function bodyOf({ request, runtime }: Visit, maxBytes = Infinity): Readable {
  const { slow_secs } = runtime.settings.http;
  const tooLarge = (): PymcpError =>
    new PymcpError('too_large', `The request is larger than ${maxBytes / MB} MB.`, 'Upload files by the file routes.');
  if (Number(request.headers['content-length']) > maxBytes) throw tooLarge();
  if (request.destroyed) throw new Abandoned();
  let size = 0;
  const body = new Readable({
    highWaterMark: MB,
    read: () => {
      silence.refresh();
      request.resume();
    },
  });
  const silence = setTimeout(() => {
    if (!request.isPaused())
      body.destroy(new PymcpError('transfer_aborted', `The client sent nothing for ${slow_secs} s.`));
  }, slow_secs * 1000);
  request.on('data', (chunk: Buffer) => {
    silence.refresh();
    size += chunk.length;
    if (size > maxBytes) body.destroy(tooLarge());
    else if (!body.destroyed && !body.push(chunk)) request.pause();
  });
  request.once('end', () => body.push(null));
  request.once('close', () => {
    clearTimeout(silence);
    if (!request.readableEnded) body.destroy(new Abandoned());
  });
  return body.once('close', () => request.resume());
}

/** The bytes of bodies that are still arriving, by principal. */
const arriving = new Map<string, number>();

/** For a body that is used whole. A principal's unfinished ones may hold four times the largest. Returns its size. */
async function gather(visit: Visit, maxBytes: number, keep: (chunk: Buffer) => void): Promise<number> {
  const { principal } = visit.profile;
  const hold = (bytes: number): number =>
    arriving.set(principal, (arriving.get(principal) ?? 0) + bytes).get(principal) ?? 0;
  let size = 0;
  try {
    for await (const chunk of bodyOf(visit, maxBytes) as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (hold(chunk.length) > 4 * visit.runtime.settings.http.max_body_mb * MB) {
        throw new PymcpError('rate_limited', 'This principal is sending too many large requests at once.');
      }
      keep(chunk);
      if (size > MB) await nextTurn();
    }
    return size;
  } finally {
    hold(-size);
  }
}

export async function wholeBody(visit: Visit, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  await gather(visit, maxBytes, (chunk) => chunks.push(chunk));
  return Buffer.concat(chunks);
}

export async function readJson(visit: Visit): Promise<unknown> {
  const json = new JsonText();
  const size = await gather(visit, visit.runtime.settings.http.max_body_mb * MB, (chunk) => json.add(chunk));
  await collectAfter(size);
  try {
    const value: unknown = JSON.parse(json.take());
    await collectAfter(size);
    return value;
  } catch {
    throw new PymcpError('invalid_argument', 'The body of the request is not JSON.');
  }
}

/** Whoever sends a request of their own has confirmed it. Where the policy has a person asked, `approved` has their answers. */
export function callFor(visit: Visit, name: string, args: CommonArguments, approved = new Set<string>()): Call {
  const gone = new AbortController();
  visit.response.once('close', () => gone.abort());
  const caller: Caller = {
    profile: visit.profile,
    via: visit.byLink ? 'link' : visit.origin ? 'http' : 'cli',
    peer: visit.origin ? peerOf(visit.request) : undefined,
    origin: visit.origin,
    plain: true,
    defaultSession: { name: 'default' },
    signal: gone.signal,
    approved,
  };
  return new Call(visit.runtime, caller, name, { ...args, confirm: true });
}

export function peerOf({ socket, headers }: IncomingMessage): Peer {
  const forwarded = headers['x-forwarded-for'];
  return { address: socket.remoteAddress, forwarded_for: forwarded && shorten(String(forwarded), 200) };
}
