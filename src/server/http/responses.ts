import type { ServerResponse } from 'node:http';
import { asPymcpError, type ErrorCode, type ErrorFields } from '../../base/errors.ts';
import { speltOut } from '../../base/text.ts';
import type { Core } from '../../core/core.ts';
import { failureOf, type Result } from '../../core/outcome.ts';
import { sendSentence } from './pages.ts';

const STATUSES: Record<string, number> = {
  unauthorized: 401,
  forbidden: 403,
  path_outside_workspace: 403,
  not_found: 404,
  unknown_session: 404,
  unknown_job: 404,
  transfer_aborted: 408,
  file_changed: 409,
  conflict: 409,
  session_held: 409,
  session_busy: 409,
  too_large: 413,
  rate_limited: 429,
  internal_error: 500,
  preview_unavailable: 502,
  disk_limit: 507,
} satisfies Partial<Record<ErrorCode, number>>;

const LINGER_MS = 2000;

export function sendJson(response: ServerResponse, status: number, value: object): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(value));
}

export function sendResult(response: ServerResponse, result: Result): void {
  if (result.status === 'ok') sendJson(response, 200, result);
  else sendFailure(response, failureOf(result));
}

/** For what fails before it has become a call of the core. */
export function sendError(response: ServerResponse, error: unknown, { log, secrets }: Core): void {
  const failure = asPymcpError(error);
  if (failure !== error && !response.destroyed) log.error('A request failed.', { reason: failure.message });
  sendFailure(response, secrets.maskAll({ ...failure.fields, message: speltOut(failure.message) }));
}

export function sendFailure(response: ServerResponse, fields: ErrorFields): void {
  if (response.headersSent) return void response.destroy();
  if (fields.code === 'unauthorized' && !response.hasHeader('www-authenticate'))
    response.setHeader('www-authenticate', 'Bearer realm="pymcp"');
  if (fields.retryable) response.setHeader('retry-after', '1');
  const status = STATUSES[fields.code] ?? (fields.retryable ? 503 : 400);
  if (response.req.method === 'GET' && response.req.headers.accept?.startsWith('text/html'))
    return sendSentence(response, status, fields);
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
