import { encode, encodingNamed, isUnicode, wholeCharacters } from '../../base/encodings.ts';
import { hasCode, PymcpError } from '../../base/errors.ts';
import { formatBytes, MB } from '../../base/text.ts';
import { type GuardedPath, shownPath } from '../../fs-guard/path.ts';
import type { ReplyTo, Requests } from '../../sandbox/messages.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Side } from '../../shares/patch.ts';
import type { Proposal } from '../approval/gate.ts';
import { partsOf } from '../approval/parts.ts';
import type { Part } from '../approval/question.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { destruction, labelOf, tooLargeToKeep } from '../previews.ts';
import { announceWrite, proposeWrite } from './unseen-writes.ts';
import { encodingToWrite, isAsciiText, lacksCharacter } from './writing-encoding.ts';

/** To add more than ASCII to a file, this much of it is looked at. */
const EXAMINED_BYTES = 8 * MB;
const COMPARED_BYTES = 2 * MB;

export interface WriteArguments {
  path: string;
  content: string;
  encoding?: string;
  append?: boolean;
}

export async function writeFile(
  call: Call,
  { path, content, encoding, append }: WriteArguments,
): Promise<Outcome<{ path: string; size: number; preview?: string }>> {
  const file = call.path(path);
  const shown = shownPath(file);
  const asText = encoding === 'base64' ? Buffer.from(content, 'base64').toString() : content;
  const parts = (): Part[] => partsOf({ [append ? 'Added to its end' : 'Content']: asText });
  const replacing = (size: number, body: Buffer): string => {
    const final = tooLargeToKeep(size > call.caller.profile.limits.history_file_mb * MB ? [shown] : []);
    return `Would replace ${shown} (${formatBytes(size)}) with ${formatBytes(body.length)}.${final}`;
  };
  const proposeReplacing = (size: number, body: Buffer): Proposal => ({
    act: destruction(call),
    preview: replacing(size, body),
    parts: async () => (await diffWith(await call.sandbox(), file, body)) ?? parts(),
  });
  if (isPlainText(content, encoding))
    announceWrite(call, file, append ? 'adds to a file' : 'writes a file', () => content);
  const { sandbox, present, body } = await call.gate.pass(async () => {
    const sandbox = await call.sandbox();
    const length = append && !encoding && !isAsciiText(content) ? EXAMINED_BYTES : undefined;
    // Without a person to ask, a new file is written at once, and only one that exists comes to the gate again.
    const present = append || call.dryRun || call.gate.asksPerson ? await startOf(sandbox, file, length) : undefined;
    const body = encoding === 'base64' ? fromBase64(content) : fromText(content, encoding, append && present, shown);
    const proposal = present && !append ? proposeReplacing(present.size, body) : proposeWrite(call, file, parts);
    return { ...proposal, sandbox, present, body };
  });
  if (call.dryRun) {
    const preview =
      present && !append
        ? replacing(present.size, body)
        : `Would ${present ? 'add' : 'write'} ${formatBytes(body.length)} to ${shown}.`;
    return ok({ path: shown, size: body.length + (append ? (present?.size ?? 0) : 0), preview });
  }
  const write = (to: Sandbox, mode: Requests['write']['mode']): Promise<ReplyTo<'write'>> =>
    to.request('write', { path: file, label: labelOf(call, file), mode }, { body });
  let written = await write(sandbox, append ? 'append' : present ? 'replace' : 'create');
  if (written.exists) {
    const cleared = await call.gate.pass(async (again) => {
      const sandbox = await call.sandbox();
      const size = again ? ((await startOf(sandbox, file))?.size ?? 0) : written.size;
      return { ...proposeReplacing(size, body), sandbox };
    });
    written = await write(cleared.sandbox, 'replace');
  }
  call.notices.push(...written.notices);
  return ok({ path: shown, size: written.size });
}

/** Python may read anything else as other code than it seems. A later question then shows the file as Python would read it. */
function isPlainText(content: string, encoding: string | undefined): boolean {
  return encoding === undefined && !/^(.*\n)?.*coding/.test(content);
}

/** Undefined if either is too large for that, or is no text. */
async function diffWith(sandbox: Sandbox, file: GuardedPath, body: Buffer): Promise<Part[] | undefined> {
  const old = await startOf(sandbox, file, COMPARED_BYTES);
  if (!old || Math.max(old.size, body.length) > COMPARED_BYTES) return undefined;
  const { readablePatch } = await import('../../shares/patch.ts');
  const side = (bytes: Buffer): Side => ({ kind: 'f', mode: 0, size: bytes.length, content: '', bytes });
  const patch = await readablePatch({ from: shownPath(file), to: shownPath(file) }, side(old.body), side(body));
  return /^NOT SHOWN/m.test(patch) ? undefined : partsOf({ Changes: patch });
}

interface Start {
  size: number;
  body: Buffer;
}

async function startOf(sandbox: Sandbox, file: GuardedPath, length = 65_536): Promise<Start | undefined> {
  try {
    return await sandbox.request('read', { path: file, offset: 0, length });
  } catch (error) {
    if (hasCode(error, 'not_found')) return undefined;
    throw error;
  }
}

function fromBase64(content: string): Buffer {
  const body = Buffer.from(content, 'base64');
  const padding = content.indexOf('=');
  let digits = 0;
  for (let at = 0; at < (padding < 0 ? content.length : padding); at++) {
    const code = content.charCodeAt(at);
    if (code > 32 && code < 128) digits++;
  }
  // Node would skip what it cannot read, and write the rest.
  if (
    /[^\w+/=\s-]/.test(content) ||
    (padding >= 0 && !/^=?$/.test(content.slice(padding + 1).trim())) ||
    digits % 4 === 1
  )
    throw new PymcpError('invalid_argument', '`content` is not base64.');
  return body;
}

/** `before` is what it is added to. */
function fromText(content: string, named: string | undefined, before: Start | false | undefined, path: string): Buffer {
  if (!before || before.size === 0) {
    const { name } = encodingNamed(named ?? 'utf-8');
    const marked = isUnicode(name) && name !== 'utf-8' && !content.startsWith('\ufeff');
    return encoded(marked ? `\ufeff${content}` : content, name);
  }
  const { body, size } = before;
  const seen = size > body.length ? body.subarray(0, wholeCharacters(body, 'utf-8')) : body;
  const { name, guessed } = encodingToWrite(seen, named, [content], path);
  return encoded(content, guessed ? 'utf-8' : name);
}

function encoded(text: string, name: string): Buffer {
  const body = encode(text, name);
  if (!body) throw lacksCharacter('content', name);
  return body;
}
