import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';
import { z } from 'zod';
import { hasCode, PymcpError } from '../base/errors.ts';
import { MB } from '../base/text.ts';
import { timeSlices } from '../base/time-slices.ts';
import { ignore } from '../base/waiting.ts';
import { type GuardedPath, WORKSPACE } from '../fs-guard/path.ts';
import { CHUNK, type Entry } from '../shares/entry.ts';
import { uint32 } from './frames.ts';
import type { ReplyTo, Requests } from './messages.ts';
import type { Sandbox } from './sandbox.ts';
import { sendTo } from './transfer.ts';

/** A path as it came in from the host, and as it is now. */
export interface Row {
  base?: Entry;
  now?: Entry;
}

export type Comparison = ReplyTo<'compare'> & { rows: Map<string, Row> };

/** One path of the workspace for its baseline. Without `kind`, it is no longer there. */
export interface BaselineUpdate {
  path: string;
  kind: Entry['kind'] | null;
  mode?: number;
  size?: number;
  /** In milliseconds. */
  modified?: number;
  target?: string;
  /** For the workspace too, unless that no longer has the content `expect`. */
  place: boolean;
  expect: string | null;
  content?: () => Iterable<Buffer>;
}

const MAX_LISTING_BYTES = 160 * MB;
const BATCH_BYTES = 256 << 10;
const version = z
  .tuple([z.enum(['f', 'd', 'l', 'p']), z.int().min(0).max(0o7777), z.int().min(0), z.string()])
  .nullable()
  .transform((fields) =>
    fields ? { kind: fields[0], mode: fields[1], size: fields[2], content: fields[3] } : undefined,
  );
const row = z.tuple([z.string().max(4096), version, version]);

/** The rows are those at, below and above the path. */
export async function compare(sandbox: Sandbox, path: GuardedPath): Promise<Comparison> {
  const stream = sandbox.channel.openStream();
  const reply = sandbox.request('compare', { path, stream: stream.id });
  const [rows, pause] = [new Map<string, Row>(), timeSlices()];
  let size = 0;
  reply.catch(ignore);
  stream.on('data', (chunk: Buffer) => {
    if ((size += chunk.length) > MAX_LISTING_BYTES)
      stream.destroy(new PymcpError('too_large', 'It has too many files.', 'Name a part of it.'));
  });
  try {
    for await (const line of createInterface({ input: stream })) {
      const [name, base, now] = row.parse(JSON.parse(line));
      rows.set(name, { base, now });
      await pause();
    }
  } catch (error) {
    if (hasCode(error, 'too_large') || !stream.destroyed) throw error;
  } finally {
    stream.destroy();
  }
  return { ...(await reply), rows };
}

/** From the history, a MB at a time. A file that is too large for that can be read only as it is now, at `path`. */
export async function* contentOf(sandbox: Sandbox, { content }: Entry, path?: string): AsyncGenerator<Buffer> {
  for (let index = 0; index * 64 < content.length; index++) {
    const kept = sandbox.request('chunk', { digest: content.slice(index * 64, index * 64 + 64) });
    const { body } = await kept.catch((error: unknown) => {
      if (path === undefined || !hasCode(error, 'history_damaged')) throw error;
      return sandbox.request('read', {
        path: `${WORKSPACE}/${path}` as GuardedPath,
        offset: index * CHUNK,
        length: CHUNK,
      });
    });
    yield body;
  }
}

export function takeIn(
  sandbox: Sandbox,
  request: Omit<Requests['take_in'], 'stream' | 'bytes'>,
  updates: BaselineUpdate[],
  gone?: AbortSignal,
): Promise<ReplyTo<'take_in'>> {
  const bytes = updates.reduce((sum, { place, kind, size = 0 }) => sum + (place && kind ? Math.max(size, 4096) : 0), 0);
  const source = Readable.from(batched(recordsOf(updates, request.dry)), { objectMode: false });
  return sendTo(sandbox, 'take_in', { ...request, bytes }, source, gone);
}

function* recordsOf(updates: BaselineUpdate[], dry: boolean): Generator<Buffer> {
  for (const { content, ...fields } of [...updates, { content: undefined }]) {
    const json = Buffer.from(JSON.stringify(fields));
    yield* [uint32(json.length), json];
    if (content && !dry) yield* content();
  }
}

async function* batched(pieces: Iterable<Buffer>): AsyncGenerator<Buffer> {
  const pause = timeSlices();
  let [batch, size] = [[] as Buffer[], 0];
  for (const piece of pieces) {
    batch.push(piece);
    if ((size += piece.length) < BATCH_BYTES) continue;
    yield Buffer.concat(batch);
    [batch, size] = [[], 0];
    await pause();
  }
  yield Buffer.concat(batch);
}
