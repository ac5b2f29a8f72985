import { createWriteStream, lstatSync, mkdirSync, renameSync, rmSync, symlinkSync, utimesSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import tar from 'tar-stream';
import { PymcpError } from '../base/errors.ts';
import { randomName } from '../base/files.ts';
import { formatBytes } from '../base/text.ts';
import { entryComponents, linkStaysInside } from './archive-names.ts';
import { EndMark } from './end-mark.ts';

export interface Extracted {
  files: number;
  /** Those of them that took the place of one. */
  replaced: number;
  bytes: number;
  /** Links that would lead outside, and entries that are neither file, folder nor link. */
  skipped: string[];
}

export interface Extraction {
  /** Where the entry `.` goes, given whether it is a folder. */
  destination: (isFolder: boolean) => string;
  maxBytes?: number;
  onProgress?: (bytes: number) => void;
}

/** Writes an untrusted tar stream to the host. It never writes through a link, whoever made it. */
export async function extractArchive(archive: Readable, options: Extraction): Promise<Extracted> {
  const result: Extracted = { files: 0, replaced: 0, bytes: 0, skipped: [] };
  const entries = tar.extract();
  archive.on('error', (error) => entries.destroy(error)).pipe(entries as unknown as NodeJS.WritableStream);
  const endMark = new EndMark(archive);
  let root: string | undefined;
  let charged = 0;
  try {
    for await (const entry of entries) {
      const { name, type, linkname, size } = entry.header;
      endMark.pass(entry);
      const components = entryComponents(name);
      root ??= options.destination(type === 'directory' || components.length > 0);
      charged += Math.max(size, 4096);
      if (options.maxBytes !== undefined && charged > options.maxBytes) {
        throw new PymcpError('too_large', `The copy is larger than ${formatBytes(options.maxBytes)}.`);
      }
      if (type === 'directory') {
        makeFolders(root, components);
      } else if (type === 'file') {
        const content = entry as unknown as Readable;
        const path = join(root, ...components);
        await replace(root, components, async (temporary) => {
          if (lstatSync(path, { throwIfNoEntry: false })) result.replaced++;
          const file = createWriteStream(temporary, {
            flags: 'wx',
            mode: ((entry.header.mode ?? 0o644) & 0o755) | 0o600,
          });
          await pipeline(counted(content, result, options), file);
          if (entry.header.mtime) utimesSync(temporary, new Date(), entry.header.mtime);
        });
        result.files++;
      } else if (type === 'symlink' && linkname && linkStaysInside(components, linkname)) {
        await replace(root, components, (temporary) => symlinkSync(linkname, temporary));
      } else if (result.skipped.length < 100) {
        result.skipped.push(name);
      }
      entry.resume();
    }
  } finally {
    archive.destroy();
  }
  if (!endMark.seen)
    throw new PymcpError('transfer_aborted', `The copy broke off after ${result.files} file(s).`, 'Copy it again.');
  return result;
}

async function* counted(content: Readable, result: Extracted, options: Extraction): AsyncGenerator<Buffer> {
  for await (const chunk of content as AsyncIterable<Buffer>) {
    result.bytes += chunk.length;
    options.onProgress?.(result.bytes);
    yield chunk;
  }
}

function makeFolders(root: string, components: string[]): void {
  for (let depth = 0; depth <= components.length; depth++) {
    const path = join(root, ...components.slice(0, depth));
    const found = lstatSync(path, { throwIfNoEntry: false });
    if (!found) mkdirSync(path, { recursive: depth === 0 });
    else if (!found.isDirectory()) throw inTheWay(path, 'is a file or a link, where the copy has a folder');
  }
}

async function replace(root: string, components: string[], make: (path: string) => unknown): Promise<void> {
  if (components.length > 0) makeFolders(root, components.slice(0, -1));
  else mkdirSync(dirname(root), { recursive: true });
  const path = join(root, ...components);
  if (lstatSync(path, { throwIfNoEntry: false })?.isDirectory())
    throw inTheWay(path, 'is a folder, where the copy has a file');
  const temporary = join(dirname(path), `.pymcp-partial-${randomName()}`);
  try {
    await make(temporary);
    renameSync(temporary, path);
  } catch (error) {
    rmSync(temporary, { force: true });
    throw error;
  }
}

function inTheWay(path: string, why: string): PymcpError {
  return new PymcpError('already_exists', `${path} ${why}.`, 'Move it away, or choose another destination.');
}
