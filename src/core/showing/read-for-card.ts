import { PymcpError } from '../../base/errors.ts';
import { formatBytes, MB } from '../../base/text.ts';
import type { Call } from '../call.ts';
import { readFile } from '../files/read-file.ts';
import { ok, type Outcome } from '../outcome.ts';
import { storedCalls } from '../timeline/stored.ts';

export interface Content {
  content: string;
  charts?: string[];
  size?: number;
  version?: string;
  next_offset?: number;
}

interface Wanted {
  as: 'output' | 'text' | 'page' | 'bytes';
  source: string;
  offset: number;
}

/** A multiple of three, so that the pieces join as base64. */
const PIECE_BYTES = 0.75 * MB;
const TEXT_BYTES = 500_000;
/** A client drops a message of 10 MiB. */
const PAGE_BYTES = 4 * MB;

export async function readForCard(call: Call, { as, source, offset }: Wanted): Promise<Outcome<Content>> {
  const session = await call.session({ mustExist: true });
  if (as === 'output') {
    const [row] = await storedCalls(session, { ref: source, limit: 1 });
    if (!row) throw new PymcpError('nothing_to_show', "The session's record no longer has this output.");
    return ok({ content: [row.output.stdout?.trimEnd(), row.output.result].filter(Boolean).join('\n') });
  }
  if (as === 'text') {
    const read = await readFile(call, { path: source, offset: 0, max_bytes: TEXT_BYTES });
    return read.status === 'ok' ? ok({ content: read.content, size: read.size, next_offset: read.next_offset }) : read;
  }
  if (as === 'page') {
    const { html, charts } = await (await import('./page.ts')).readPage(call, source, { scripts: false });
    if (Buffer.byteLength(html + charts.join('')) > PAGE_BYTES)
      throw new PymcpError('too_large', `A card shows a page of up to ${formatBytes(PAGE_BYTES)}. Save it to see it.`);
    return ok({ content: html, charts });
  }
  const sandbox = await session.sandbox();
  const { body, size, version } = await sandbox.request('read', {
    path: call.path(source),
    offset,
    length: PIECE_BYTES,
  });
  const end = offset + body.length;
  return ok({
    content: body.toString('base64'),
    size,
    version,
    next_offset: body[0] !== undefined && end < size ? end : undefined,
  });
}
