import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { hasCode } from '../base/errors.ts';
import { namesIn } from '../base/files.ts';
import { sha256 } from '../base/text.ts';

// How an audit log lies on the disk. docs/storage.md has the format.

/** The last line of a chain. */
export interface Head {
  seq: number;
  hash: string;
}

export const NO_HEAD: Head = { seq: 0, hash: '' };
export const RESTORED = 'restored-';

const ENDING = /,"seq":(\d{1,15}),"hash":"([0-9a-f]{64})"\}$/;
const HASH_FIELD = ',"hash":""}'.length + 64;
const NEWLINE = Buffer.from('\n');
const BLOCK = 1 << 16;

export function auditFolder(stateDir: string): string {
  return join(stateDir, 'audit');
}

export function auditFile(number: number): string {
  return `${String(number).padStart(8, '0')}.jsonl`;
}

/** Oldest first. */
export function auditFiles(folder: string): string[] {
  return namesIn(folder)
    .filter((name) => /^\d{8}\.jsonl$/.test(name))
    .sort();
}

/** Relative to the audit folder: those that came from backups, then the installation's own, which is the empty one. */
export function auditLogsIn(folder: string): string[] {
  return [
    ...namesIn(folder)
      .filter((name) => name.startsWith(RESTORED))
      .sort(),
    '',
  ];
}

/** A line's hash covers all of it up to that last field, and so its `prev`. */
export function chained(fields: object, after: Head): Head & { line: string } {
  const seq = after.seq + 1;
  const body = JSON.stringify({ ...fields, prev: after.hash, seq }).slice(0, -1);
  const hash = sha256(body);
  return { seq, hash, line: `${body},"hash":"${hash}"}\n` };
}

/** What a line says of itself, and whether that is so. Undefined if it is not chained. */
export function linkOf(line: Buffer): (Head & { prev: string; isWhole: boolean }) | undefined {
  const end = line.toString('latin1', Math.max(0, line.length - 200));
  const [, seq, hash] = ENDING.exec(end) ?? [];
  if (!hash) return undefined;
  const prev = /"prev":"(\w*)","seq":\d+,"hash"/.exec(end)?.[1] ?? '';
  return { seq: Number(seq), hash, prev, isWhole: sha256(line.subarray(0, -HASH_FIELD)) === hash };
}

/** Of a file's last chained line. That may lack its newline. It reads backwards, as lines can be long. */
export function headOf(path: string): Head | undefined {
  const fd = openSync(path, 'r');
  try {
    for (let end = fstatSync(fd).size, wanted = 512; end > 0; end -= wanted - 256, wanted = BLOCK) {
      const block = Buffer.alloc(Math.min(end, wanted));
      readSync(fd, block, 0, block.length, end - block.length);
      const found = block
        .toString('latin1')
        .split('\n')
        .map((line) => ENDING.exec(line))
        .findLast(Boolean);
      if (found) return { seq: Number(found[1]), hash: found[2] ?? '' };
    }
    return undefined;
  } finally {
    closeSync(fd);
  }
}

/** As bytes, some at a time. A file that has been rotated away has none. */
export async function* linesOf(path: string, { onlyWhole = false } = {}): AsyncGenerator<Buffer[]> {
  const file = await open(path).catch((error: unknown) =>
    hasCode(error, 'ENOENT') ? undefined : Promise.reject(error),
  );
  let rest: Buffer[] = [];
  for await (const block of (file?.createReadStream({ highWaterMark: 1 << 18 }) ?? []) as AsyncIterable<Buffer>) {
    const lines: Buffer[] = [];
    let start = 0;
    for (let end = block.indexOf(10); end >= 0; start = end + 1, end = block.indexOf(10, start)) {
      lines.push(rest.length > 0 ? Buffer.concat([...rest, block.subarray(start, end)]) : block.subarray(start, end));
      rest = [];
    }
    if (start < block.length) rest.push(block.subarray(start));
    yield lines;
  }
  if (rest.length > 0 && !onlyWhole) yield [Buffer.concat(rest)];
}

/** For a copy of a file that is being written to. */
export async function* wholeLinesOf(path: string): AsyncGenerator<Buffer> {
  for await (const lines of linesOf(path, { onlyWhole: true }))
    yield Buffer.concat(lines.flatMap((line) => [line, NEWLINE]));
}
