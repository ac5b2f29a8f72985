import { decodeText, evidentEncoding } from '../../base/encodings.ts';
import { hasCode, PymcpError } from '../../base/errors.ts';
import { MB } from '../../base/text.ts';
import { type GuardedPath, shownPath } from '../../fs-guard/path.ts';
import type { ReplyTo } from '../../sandbox/messages.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';

export type WholeContent =
  { text: string } | { bytes: Buffer } | { entries: ReplyTo<'list_folder'>['entries']; more: boolean };

const MAX_BYTES = MB;

/** A small file in one piece, or a folder's entries. It makes no session. */
export async function readWhole(
  call: Call,
  args: { path: string; asBytes: boolean },
): Promise<Outcome<{ content: WholeContent }>> {
  const path = call.path(args.path);
  const sandbox = await (await call.session({ mustExist: true })).sandbox();
  try {
    return ok({ content: await contentOf(sandbox, path, args.asBytes) });
  } catch (error) {
    if (!hasCode(error, 'is_a_directory')) throw error;
    const { entries, next } = await sandbox.request('list_folder', { path, recursive: false, limit: 1000, after: '' });
    return ok({ content: { entries, more: next !== undefined } });
  }
}

async function contentOf(sandbox: Sandbox, path: GuardedPath, asBytes: boolean): Promise<WholeContent> {
  const { body, size } = await sandbox.request('read', { path, offset: 0, length: MAX_BYTES });
  if (size > MAX_BYTES)
    throw new PymcpError(
      'too_large',
      `${shownPath(path)} is larger than 1 MB.`,
      'Use read_file, export_file or `pymcp cp`.',
    );
  // A resource has no room to say that an encoding was guessed.
  const encoding = asBytes ? undefined : evidentEncoding(body);
  return encoding ? { text: decodeText(body, encoding).toWellFormed() } : { bytes: body };
}
