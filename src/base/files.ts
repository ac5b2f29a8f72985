import { randomBytes } from 'node:crypto';
import {
  closeSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { decodeFile } from './encodings.ts';
import { attempt, hasCode } from './errors.ts';

export function randomName(bytes = 8): string {
  return randomBytes(bytes).toString('hex');
}

/** Readers see the old content or the new, never a part. Missing folders are made, for the owner alone. */
export function writeWhole(path: string, content: string | Buffer, mode = 0o600): void {
  const temporary = `${path}.${randomName(4)}.tmp`;
  try {
    writeFileSync(temporary, content, { mode });
  } catch (error) {
    if (!hasCode(error, 'ENOENT')) throw error;
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(temporary, content, { mode });
  }
  renameSync(temporary, path);
}

/** As `writeWhole`, and once it has returned a power cut does not take it back. */
export function writeDurably(path: string, content: string | Buffer, mode = 0o600): void {
  const temporary = `${path}.${randomName(4)}.tmp`;
  makeFolderDurably(dirname(path));
  writeFileSync(temporary, content, { mode, flush: true });
  renameSync(temporary, path);
  syncFolder(dirname(path));
}

/** Brings a file that `writeWhole` has made to the disk, while other work continues. */
export async function syncBehind(path: string): Promise<void> {
  for (const each of process.platform === 'win32' ? [] : [path, dirname(path)]) {
    const handle = await open(each);
    await handle.sync().finally(() => handle.close());
  }
}

/** For the owner alone. */
export function makeFolderDurably(folder: string): void {
  const first = mkdirSync(folder, { recursive: true, mode: 0o700 });
  for (let made = folder; first && made.length >= first.length; made = dirname(made)) syncFolder(dirname(made));
}

/** Brings its names to the disk, where the file system can. */
export function syncFolder(folder: string): void {
  if (process.platform === 'win32') return;
  const fd = openSync(folder, 'r');
  try {
    fsyncSync(fd);
  } catch (error) {
    if (!hasCode(error, 'EINVAL', 'ENOTSUP')) throw error;
  } finally {
    closeSync(fd);
  }
}

export function namesIn(folder: string): string[] {
  return attempt(() => readdirSync(folder).filter((name) => !name.endsWith('.tmp')), 'ENOENT', 'ENOTDIR') ?? [];
}

export function removeOlderThan(ms: number, folder: string): void {
  for (const path of namesIn(folder).map((name) => join(folder, name)))
    if ((statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Infinity) < Date.now() - ms)
      rmSync(path, { force: true, recursive: true });
}

export function readTextIfThere(path: string): string | undefined {
  return attempt(() => decodeFile(readFileSync(path)), 'ENOENT', 'ENOTDIR', 'EISDIR');
}
