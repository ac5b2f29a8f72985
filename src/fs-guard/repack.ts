import { Readable } from 'node:stream';
import tar, { type Header } from 'tar-stream';
import { messageOf, PymcpError } from '../base/errors.ts';
import { entryComponents } from './archive-names.ts';
import { EndMark } from './end-mark.ts';

export interface ArchiveEntry {
  header: Partial<Header> & { name: string };
  content?: AsyncIterable<Buffer> | Buffer[];
}

/** A tar stream of the entries, made as it is read. */
export function packArchive(entries: AsyncIterable<ArchiveEntry> | Iterable<ArchiveEntry>): Readable {
  const pack = tar.pack();
  const fill = async (): Promise<void> => {
    for await (const { header, content } of entries) {
      // tar-stream would wait for the target as the entry's content.
      if (header.type === 'symlink' && !header.linkname) {
        throw new PymcpError('invalid_path', `The archive's link ${header.name} has no target.`, 'Leave it out.');
      }
      await new Promise<void>((resolve, reject) => {
        const sink = pack.entry(header, (error) => (error ? reject(error) : resolve()));
        sink.on('error', reject);
        if (header.type === 'file') {
          (content instanceof Readable ? content : Readable.from(content ?? []))
            .on('error', reject)
            .pipe(sink as unknown as NodeJS.WritableStream);
        }
      });
    }
    pack.finalize();
  };
  fill().catch((error: unknown) => pack.destroy(error as Error));
  return Readable.from(pack as unknown as AsyncIterable<Buffer>, { objectMode: false });
}

/** The entries of a tar stream, with their names checked. Only files, folders and symbolic links pass. */
export async function* checkedEntries(archive: Readable): AsyncGenerator<ArchiveEntry> {
  const entries = tar.extract();
  archive.on('error', (error) => entries.destroy(error)).pipe(entries as unknown as NodeJS.WritableStream);
  const endMark = new EndMark(archive);
  try {
    for await (const entry of entries) {
      endMark.pass(entry);
      const { type, size, mode, mtime, linkname } = entry.header;
      const name = entryComponents(entry.header.name).join('/') || '.';
      if (type !== 'file' && type !== 'directory' && type !== 'symlink') {
        throw new PymcpError('not_a_file', `The archive's entry ${name} is a ${type}.`, 'Leave it out of the archive.');
      }
      yield { header: { name, type, size, mode, mtime, linkname }, content: entry as unknown as AsyncIterable<Buffer> };
      entry.resume();
    }
    if (!endMark.seen)
      throw new Error('it has no end marker, so it was cut off. The files before the cut have arrived.');
  } catch (error) {
    throw error instanceof PymcpError
      ? error
      : new PymcpError('transfer_aborted', `Not a whole tar stream: ${messageOf(error)}`);
  }
}
