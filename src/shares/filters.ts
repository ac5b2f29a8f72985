import { createHash } from 'node:crypto';
import { lstatSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { packagePath } from '../base/package.ts';
import { listed } from '../base/text.ts';
import type { Copy } from './repository.ts';
import type { GitFolder } from './git-folder.ts';
import type { Setting } from './git.ts';
import { joined, pathBetween, relativeTo } from './paths.ts';
import type { Repository } from './repository.ts';

export const LFS = 'lfs';
const FORMAT = 1;
const PROGRAM = 'python3 -I -S "$(git rev-parse --git-common-dir)/filter.py"';

/**
 * The host's filters are programs, and stay behind. In their place the copy gets src/guest/git_filter.py, with a list of
 * what git has stored for each file. Returns the settings for that.
 */
export async function addFilters(copy: Copy, made: GitFolder): Promise<Setting[]> {
  const { repository, folder, mount, taken, notices } = copy;
  const [{ share }, prefix] = [repository, repository.pathOf(folder)];
  const entries = (await repository.index()).filter(({ path, mode }) => taken.has(path) && mode.startsWith('100'));
  const filters = await repository.attribute(
    'filter',
    entries.map(({ path }) => path),
  );
  if (filters.size === 0) return [];
  const [files, unsure, stamps] = [[] as string[][], [] as string[], await stampsOf(repository)];
  for (const { path, id, stage } of entries.filter((entry) => filters.has(entry.path))) {
    const inShare = joined(folder, relativeTo(prefix, path));
    const { mtimeNs, size } = lstatSync(share.at(inShare), { bigint: true });
    if (stage !== '0' || stamps.get(path) !== `${mtimeNs} ${size % (1n << 32n)}`) {
      if (filters.get(path) !== LFS) unsure.push(relativeTo(prefix, path));
      continue;
    }
    const hash = createHash('sha256');
    for (const chunk of share.read(inShare)) {
      hash.update(chunk);
      await share.pause();
    }
    files.push([id, hash.digest('hex'), joined(mount, inShare)]);
  }
  const store = joined(
    mount,
    pathBetween(share.root, join(repository.layout?.commonDir ?? '', 'lfs', 'objects')) ?? '',
  );
  made.write('filter.py', readFileSync(packagePath('src/guest/git_filter.py')));
  made.write('filter.json', JSON.stringify({ format: FORMAT, files, store }));
  if (unsure.length > 0)
    notices.push(
      `git in the copy takes these for changed, though the host's filter might find no change in them: ${listed(unsure)}.`,
    );
  return [...new Set(filters.values())].flatMap((name): Setting[] => [
    [`filter.${name}.process`, `${PROGRAM} ${name === LFS ? LFS : 'other'}`],
    [`filter.${name}.required`, 'true'],
  ]);
}

/** By path, the time and size that a file had when git last found it unchanged. */
async function stampsOf({ git }: Repository): Promise<Map<string, string>> {
  const listing = (await git.run(['ls-files', '-z', '--debug'])).toString();
  const found = listing.matchAll(/([^\0]*)\0.*\n +mtime: (\d+):(\d+)\n.*\n.*\n +size: (\d+).*\n/gy);
  return new Map(
    [...found].map(([, path = '', seconds = '', part = '', size]) => [
      path,
      `${BigInt(seconds) * 10n ** 9n + BigInt(part)} ${size}`,
    ]),
  );
}
