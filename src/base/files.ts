import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { decodeFile } from './encodings.ts';
import { hasCode } from './errors.ts';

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

export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder).filter((name) => !name.endsWith('.tmp'));
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR')) return [];
    throw error;
  }
}

export function readTextIfThere(path: string): string | undefined {
  try {
    return decodeFile(readFileSync(path));
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR', 'EISDIR')) return undefined;
    throw error;
  }
}
