import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { MB } from '../base/text.ts';
import { addFilters } from './filters.ts';
import { GitFolder, IN_COMMON, OF_WORKTREE } from './git-folder.ts';
import { asInput, configText, type Git } from './git.ts';
import type { HostTree } from './host-tree.ts';
import { joined, pathBetween } from './paths.ts';
import type { Copy, Layout } from './repository.ts';
import { dropUncommitted } from './uncommitted-secrets.ts';

/** Names the host's last commit at the time of the import. */
export const IMPORT_HEAD = 'IMPORT_HEAD';

/** The repository with its history, and whatever was in progress. */
export async function copyWhole(copy: Copy): Promise<GitFolder> {
  const { repository, folder, leftOut, asPerson } = copy;
  const made = await takeFiles(repository.share, folder, repository.layout as Layout);
  const settings = repository.settings.forCopy({ asPerson, withHistory: true });
  made.write('config', configText([...settings, ...(await addFilters(copy, made))]));
  await dropUncommitted(copy, made);
  if (leftOut.length + copy.secrets.size > 0) made.write('index', await indexExcusing(repository.git, leftOut));
  const head = await repository.head();
  if (head) made.write(IMPORT_HEAD, `${head.id}\n`);
  noteAttributes(copy);
  return made;
}

/** Without git, no setting can be distinguished from the next, so only the format is kept. */
export async function copyWithoutGit(share: HostTree, folder: string, layout: Layout): Promise<GitFolder> {
  const made = await takeFiles(share, folder, layout);
  const config = share.readSmall(joined(pathBetween(share.root, layout.commonDir) ?? '', 'config'), MB)?.toString();
  const extensions = config?.match(/\b(objectformat *= *sha256|refstorage *= *reftable)/gi) ?? [];
  made.write('config', `[core]\n\trepositoryformatversion = 1\n[extensions]\n${extensions.join('\n')}\n`);
  return made;
}

/** The index, in which git does not miss these paths. */
export async function indexExcusing(git: Git, paths: string[]): Promise<Buffer> {
  await git.run(['update-index', '--no-split-index', '--assume-unchanged', '-z', '--stdin'], asInput(paths));
  return readFileSync(join(git.folder, 'index'));
}

export function noteAttributes({ repository, notices }: Copy): void {
  const usual = join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'git', 'attributes');
  if (repository.settings.get('core.attributesfile') || existsSync(usual))
    notices.push(
      "The host's own file of git attributes stays behind, so git may take the files that it names for changed.",
    );
}

async function takeFiles(share: HostTree, folder: string, { gitDir, commonDir }: Layout): Promise<GitFolder> {
  const made = new GitFolder(folder);
  await made.take(share, pathBetween(share.root, commonDir) ?? '', IN_COMMON);
  await made.take(share, pathBetween(share.root, gitDir) ?? '', OF_WORKTREE);
  return made;
}
