import { addAbortSignal, PassThrough, type Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { hasCode, PymcpError } from '../base/errors.ts';
import { ignore } from '../base/waiting.ts';
import type { GuardedPath } from '../fs-guard/path.ts';
import { type ArchiveEntry, packArchive } from '../fs-guard/repack.ts';
import type { ReplyTo, Requests } from './messages.ts';
import type { Sandbox } from './sandbox.ts';

// The pace is the other party's. The routes break off one that falls silent.
const TRANSFER_MS = 6 * 3600_000;
const [PING_EVERY_MS, PING_MS] = [10_000, 60_000];

/**
 * Puts the entries at `path`, which the entry named `.` stands for. Once the sender is `gone`, no more of them are placed:
 * it may since have written the same files again.
 */
export function upload(
  sandbox: Sandbox,
  path: GuardedPath,
  entries: AsyncIterable<ArchiveEntry> | Iterable<ArchiveEntry>,
  label: string,
  gone: AbortSignal,
): Promise<ReplyTo<'unpack'>> {
  return sendTo(sandbox, 'unpack', { path, label }, packArchive(entries), gone);
}

/** A request that reads a stream. If the source fails in our own words, so does this. */
export async function sendTo<O extends 'unpack' | 'add' | 'take_in' | 'receive_volume'>(
  sandbox: Sandbox,
  op: O,
  request: Omit<Requests[O], 'stream'>,
  source: Readable,
  gone?: AbortSignal,
): Promise<ReplyTo<O>> {
  const stream = sandbox.channel.openStream();
  const whole = { ...request, stream: stream.id } as Requests[O];
  const reply = watched(sandbox, sandbox.request(op, whole, { deadlineMs: TRANSFER_MS }));
  if (gone) addAbortSignal(gone, stream);
  let ownFault: unknown;
  pipeline(source, stream).catch((error: unknown) => {
    if (error instanceof PymcpError) ownFault = error;
  });
  try {
    return await reply;
  } catch (error) {
    throw ownFault ?? error;
  } finally {
    stream.destroy();
  }
}

/** Hands `consume` the tar stream of what is at `path`. The stream fails with the guest's own reason. */
export async function download<T>(
  sandbox: Sandbox,
  path: GuardedPath,
  consume: (archive: Readable) => Promise<T>,
): Promise<{ result: T; skipped: string[] }> {
  const { result, reply } = await receiveFrom(sandbox, 'pack', { path }, consume);
  return { result, skipped: reply.skipped };
}

/** A request that writes a stream. */
export async function receiveFrom<O extends 'pack' | 'send_volume' | 'ask', T>(
  sandbox: Sandbox,
  op: O,
  request: Omit<Requests[O], 'stream'>,
  consume: (data: Readable) => Promise<T>,
): Promise<{ result: T; reply: ReplyTo<O> }> {
  const stream = sandbox.channel.openStream();
  const reply = watched(
    sandbox,
    sandbox.request(op, { ...request, stream: stream.id } as Requests[O], { deadlineMs: TRANSFER_MS }),
  );
  const data = stream.pipe(new PassThrough({ highWaterMark: 256 << 10 }));
  // It can fail after `consume` has stopped listening.
  data.on('error', ignore);
  reply.catch((error: unknown) => data.destroy(error as Error));
  try {
    return { result: await consume(data), reply: await reply };
  } finally {
    stream.destroy();
  }
}

/** Fills a new session from another. The bytes are the supervisors' own affair. */
export async function copyBetween(from: Sandbox, to: Sandbox, gone: AbortSignal): Promise<ReplyTo<'receive_copy'>> {
  const [source, sink] = [from.channel.openStream(), to.channel.openStream()];
  const options = { deadlineMs: TRANSFER_MS };
  const sent = watched(from, from.request('send_copy', { stream: source.id }, options));
  const received = watched(to, to.request('receive_copy', { stream: sink.id }, options));
  pipeline(source, sink, { signal: gone }).catch(ignore);
  const [sending, receiving] = await Promise.allSettled([sent, received]);
  source.destroy();
  sink.destroy();
  // Whichever fails first breaks off the other.
  if (sending.status === 'rejected' && !hasCode(sending.reason, 'transfer_aborted')) throw sending.reason;
  if (receiving.status === 'rejected') throw receiving.reason;
  return receiving.value;
}

/** A transfer may stand still for the other party's sake. Whether the sandbox still lives is therefore asked apart. */
function watched<T>(sandbox: Sandbox, reply: Promise<T>): Promise<T> {
  const timer = setInterval(
    () => void sandbox.request('ping', {}, { deadlineMs: PING_MS }).catch(ignore),
    PING_EVERY_MS,
  );
  return reply.finally(() => clearInterval(timer));
}
