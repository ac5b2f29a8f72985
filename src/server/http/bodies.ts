import { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { PymcpError } from '../../base/errors.ts';
import { parseExact } from '../../base/big-integers.ts';
import { JsonText } from '../../base/json.ts';
import { collectAfter } from '../../base/memory.ts';
import { MB } from '../../base/text.ts';
import { Abandoned } from '../../core/outcome.ts';
import type { RequestContext } from './context.ts';

/** The body, which fails if the client falls silent in it. Time that the server takes to use it does not count. */
export function bodyOf({ request, core }: RequestContext, maxBytes = Infinity): Readable {
  const { slow_secs } = core.settings.http;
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

export function lengthOf({ request }: RequestContext): number {
  const size = Number(request.headers['content-length']);
  if (Number.isSafeInteger(size)) return size;
  throw new PymcpError('invalid_argument', 'An upload needs a Content-Length.', 'Send a file, not a stream.');
}

/** The bytes of bodies that are still arriving, by principal. */
const arriving = new Map<string, number>();

/** For a body that is used whole. A principal's unfinished ones may hold four times the largest. Returns its size. */
async function gather(context: RequestContext, maxBytes: number, keep: (chunk: Buffer) => void): Promise<number> {
  const { principal } = context.profile;
  const count = (bytes: number): number =>
    arriving.set(principal, (arriving.get(principal) ?? 0) + bytes).get(principal) ?? 0;
  let size = 0;
  try {
    for await (const chunk of bodyOf(context, maxBytes) as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (count(chunk.length) > 4 * context.core.settings.http.max_body_mb * MB) {
        throw new PymcpError('rate_limited', 'This principal is sending too many large requests at once.');
      }
      keep(chunk);
      if (size > MB) await nextTurn();
    }
    return size;
  } finally {
    count(-size);
  }
}

export async function wholeBody(context: RequestContext, maxBytes: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  await gather(context, maxBytes, (chunk) => chunks.push(chunk));
  return Buffer.concat(chunks);
}

export async function readJson(context: RequestContext): Promise<unknown> {
  // Under Express, a body parser may have been there first.
  if (context.request.readableEnded && 'body' in context.request) return context.request.body;
  const json = new JsonText();
  const size = await gather(context, context.core.settings.http.max_body_mb * MB, (chunk) => json.add(chunk));
  await collectAfter(size);
  try {
    const value: unknown = parseExact(json.take());
    await collectAfter(size);
    return value;
  } catch {
    throw new PymcpError('invalid_argument', 'The body of the request is not JSON.');
  }
}
