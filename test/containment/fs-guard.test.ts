import { readdirSync, readFileSync, realpathSync } from 'node:fs';
import { join, posix } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PymcpError } from '../../src/base/errors.ts';
import { extractArchive } from '../../src/fs-guard/extract.ts';
import { guardPath } from '../../src/fs-guard/path.ts';
import { type Entry, packArchive } from '../../src/fs-guard/repack.ts';
import { folderWith } from '../support/cleanup.ts';

const roots = { shares: ['/mnt/data'], systemAccess: false };
const joined = (...parts: string[]) =>
  fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 5 }).map((each) => each.join('/'));

test('a path is either normal and inside a root, or refused', () => {
  const path = fc.oneof(
    joined('', '.', '..', 'workspace', 'workspace2', 'mnt', 'data', 'data2', 'a', '\0', '\\', '~'),
    fc.string({ unit: 'binary' }),
  );
  fc.assert(
    fc.property(path, (text) => {
      let guarded: string;
      try {
        guarded = guardPath(text, roots);
      } catch (error) {
        return error instanceof PymcpError;
      }
      return (
        /^(\/workspace|\/mnt\/data)(\/|$)/.test(guarded) &&
        guarded === posix.normalize(guarded) &&
        !guarded.includes('\0')
      );
    }),
    { numRuns: 5000 },
  );
});

test('every plain relative path is taken', () => {
  fc.assert(
    fc.property(joined('a', '..a', 'b c', '語', '-r'), (text) => guardPath(text, roots) === `/workspace/${text}`),
  );
});

test('no archive can write outside its destination, or leave a link that leads there', async () => {
  const entry = fc.record({
    name: joined('a', 'a', 'b', 'b', '.', '..', 'canary'),
    type: fc.constantFrom('file', 'directory', 'symlink', 'symlink', 'link'),
    linkname: joined('..', '..', '.', 'a', 'b', '', 'canary'),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(entry, { maxLength: 6 }), async (headers) => {
      const outer = folderWith({ canary: 'canary', 'in/present': '' });
      const inside = join(outer, 'in');
      const entries = [{ name: '.', type: 'directory' }, ...headers].map((header) => ({
        header: { ...header, size: header.type === 'file' ? 1 : 0 },
        content: [Buffer.from('x')],
      }));
      await extractArchive(packArchive(entries as Entry[]), { destination: () => inside }).catch((error: unknown) =>
        expect(error).toBeInstanceOf(PymcpError),
      );
      expect([readdirSync(outer), readFileSync(join(outer, 'canary'), 'utf8')]).toEqual([['canary', 'in'], 'canary']);
      for (const { name } of headers)
        expect(resolved(join(inside, name.replaceAll('..', '.'))) ?? inside).toMatch(new RegExp(`^${inside}(/|$)`));
    }),
  );
});

test('an archive that ends early is never taken for a whole one', async () => {
  const file = (name: string, size: number) => ({
    header: { name, type: 'file', size },
    content: [Buffer.alloc(size)],
  });
  const entries = [
    { header: { name: '.', type: 'directory' } },
    file('a', 0),
    file('語'.repeat(60), 2048),
    file('c', 1),
  ];
  const whole = await buffer(packArchive(entries as Entry[]));
  const extract = (length: number) =>
    extractArchive(Readable.from([whole.subarray(0, length)]), { destination: () => folderWith() });
  for (let length = 0; length < whole.length; length += 256) await expect(extract(length)).rejects.toThrow(/./);
  await expect(extract(1024)).rejects.toThrow('broke off after 1 file(s)');
  expect(await extract(whole.length)).toMatchObject({ files: 3, bytes: 2049 });
});

function resolved(path: string): string | undefined {
  try {
    return realpathSync.native(path);
  } catch {
    return undefined;
  }
}
