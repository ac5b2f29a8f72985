import { createHash } from 'node:crypto';
import { promisify } from 'node:util';
import { deflate } from 'node:zlib';
import { formatHunks, hunksOf } from '../base/diff.ts';
import { aboutGuess, decodeText, detectEncoding } from '../base/encodings.ts';
import { timeSlices } from '../base/time-slices.ts';
import { blobId, type Hash } from './git.ts';
import { lineEndsOf } from './line-ends.ts';
import { isExecutable, type Entry } from './entry.ts';

/** A file with its bytes, or a link with its target. */
export type Side = (Entry & { bytes: Buffer }) | undefined;

const BASE_85 = '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~';
const CONTEXT = 3;

/** They differ for a rename. */
export interface Names {
  from: string;
  to: string;
}

/** What `git apply` takes, byte for byte. */
export async function gitPatch(names: Names, old: Side, now: Side, hash: Hash): Promise<Buffer> {
  if (old && now && old.kind !== now.kind)
    return Buffer.concat([await gitPatch(names, old, undefined, hash), await gitPatch(names, undefined, now, hash)]);
  const [a, b] = [quoted(`a/${names.from}`), quoted(`b/${names.to}`)];
  const lines = [`diff --git ${a} ${b}`, ...modeLines(old, now), ...renameLines(quoted(names.from), quoted(names.to))];
  const [before, after] = [old?.bytes ?? Buffer.alloc(0), now?.bytes ?? Buffer.alloc(0)];
  if (before.includes(0) || after.includes(0)) {
    const ids = [old, now].map((side) => (side ? blobId(side.bytes, hash) : '0'.repeat(hash === 'sha1' ? 40 : 64)));
    if (!before.equals(after)) lines.push(`index ${ids.join('..')}`, 'GIT binary patch', await literal(after));
  } else if (!before.equals(after)) {
    // git reads a name with a space up to a tab.
    const ended = (name: string): string => (name.includes(' ') ? `${name}\t` : name);
    lines.push(`--- ${old ? ended(a) : '/dev/null'}`, `+++ ${now ? ended(b) : '/dev/null'}`);
    lines.push(await hunks(before.toString('latin1'), after.toString('latin1')));
  }
  return Buffer.from(`${lines.join('\n')}\n`, 'latin1');
}

/** For a reader: in the file's own encoding, and with a binary file only named. */
export async function readablePatch({ from, to }: Names, old: Side, now: Side): Promise<string> {
  const heading = [`--- ${old ? from : '/dev/null'}`, `+++ ${now ? to : '/dev/null'}`];
  const lines = [...(from === to ? heading : renameLines(from, to)), ...modeLines(old, now)];
  if (old && now?.bytes.equals(old.bytes)) return lines.join('\n');
  const ends = [old, now].flatMap((side) => (side && lineEndsOf(side.bytes)) ?? []);
  if (new Set(ends).size > 1) lines.push(`line ends ${ends.join(' to ')}`);
  const encodings = [old, now].map((side) => side && detectEncoding(side.bytes));
  if ((old && !encodings[0]) || (now && !encodings[1])) return [...lines, notShown(now, 'binary')].join('\n');
  // An edit must not show as a change of every accent, by a second guess.
  const guess = encodings.find((each) => each?.guessed);
  if (guess) lines.push(aboutGuess('It', guess));
  const [before = '', after = ''] = [old, now].map(
    (side, at) =>
      side && decodeText(side.bytes, encodings[at]?.guessed ? guess : encodings[at]).replaceAll('\r\n', '\n'),
  );
  return [...lines, ...(before === after ? [] : [await hunks(before, after)])].join('\n');
}

export function notShown(now: Entry | undefined, why: string): string {
  const id = now && createHash('sha256').update(now.content).digest('hex').slice(0, 32);
  return `NOT SHOWN, being ${why}${now ? `: ${now.size} bytes, content ${id}` : ''}`;
}

export function renameLines(from: string, to: string): string[] {
  return from === to ? [] : [`rename from ${from}`, `rename to ${to}`];
}

function modeLines(old: Side, now: Side): string[] {
  const [from, to] = [old, now].map(
    (side) => side && (side.kind === 'l' ? 120000 : isExecutable(side) ? 100755 : 100644),
  );
  if (!from || !to) return [from ? `deleted file mode ${from}` : `new file mode ${to}`];
  return from === to ? [] : [`old mode ${from}`, `new mode ${to}`];
}

async function hunks(before: string, after: string): Promise<string> {
  return formatHunks(await hunksOf(before, after, CONTEXT)).slice(0, -1);
}

function quoted(path: string): string {
  const bytes = Buffer.from(path).toString('latin1');
  const escaped = bytes.replace(/[^ -~]|["\\]/g, (char) => `\\${char.charCodeAt(0).toString(8).padStart(3, '0')}`);
  return escaped === bytes ? bytes : `"${escaped}"`;
}

/** Lines of up to 52 deflated bytes in base 85, each after a letter for its length. */
async function literal(bytes: Buffer): Promise<string> {
  const [packed, pause] = [await promisify(deflate)(bytes), timeSlices()];
  let text = `literal ${bytes.length}\n`;
  for (let start = 0; start < packed.length; start += 52, await pause()) {
    const part = packed.subarray(start, start + 52);
    const padded = Buffer.concat([part], Math.ceil(part.length / 4) * 4);
    text += BASE_85[9 + part.length];
    for (let at = 0; at < padded.length; at += 4)
      for (let power = 4; power >= 0; power--) text += BASE_85[Math.floor(padded.readUInt32BE(at) / 85 ** power) % 85];
    text += '\n';
  }
  return text;
}
