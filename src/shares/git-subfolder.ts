import { join } from 'node:path';
import { ignore } from '../base/waiting.ts';
import { addFilters } from './filters.ts';
import { IMPORT_HEAD, indexExcusing, noteAttributes } from './git-copy.ts';
import type { Copy } from './repository.ts';
import { GitFolder } from './git-folder.ts';
import { asInput, configText, fieldsOf, Git } from './git.ts';
import { HostTree } from './host-tree.ts';
import { chainOf, isInside, parentOf, relativeTo } from './paths.ts';
import { type IndexEntry, readHostFile, type Repository } from './repository.ts';
import { seenFrom } from './rules-above.ts';

export const IMPORTER = 'import@pymcp.invalid';
const AUTHOR = `pymcp <${IMPORTER}> 0 +0000`;
const ATTRIBUTES_ABOVE = 'info/attributes-above';

/**
 * A repository for a subfolder alone, so that nothing beside it comes along. Its one commit is the subfolder as the host's
 * last commit has it. `keep` takes what has to last until the files are read.
 */
export async function copySubfolder(copy: Copy, scratch: string, keep: Disposable[]): Promise<GitFolder> {
  const { repository, folder, leftOut, asPerson } = copy;
  const [prefix, made] = [repository.pathOf(folder), new GitFolder(folder)];
  const settings = repository.settings.forCopy({ asPerson, withHistory: false });
  const git = new Git(scratch, settings, join(repository.top, prefix));
  const tree = new HostTree(git.folder);
  keep.push(tree, git);
  git.write('objects/info/alternates', `${JSON.stringify(join(repository.git.folder, 'objects'))}\n`);

  const entries = copy.index
    .filter(({ path }) => isInside(path, prefix))
    .map((entry) => ({ ...entry, path: relativeTo(prefix, entry.path) }));
  await makeIndex(git, entries, await addedWithoutContent(repository, prefix));
  const assumed = entries.filter(({ tag }) => /[hs]/.test(tag)).map(({ path }) => path);
  made.write('index', await indexExcusing(git, [...assumed, ...leftOut.map((path) => relativeTo(prefix, path))]));

  const head = await repository.head();
  const commit = head && (await commitOf(git, `${head.id}:${prefix}`));
  const branch = head?.branch.startsWith('refs/') ? head.branch : 'refs/heads/main';
  made.write('HEAD', `ref: ${branch}\n`);
  if (commit) made.write('packed-refs', `${commit} ${branch}\n`);
  if (commit) made.write(IMPORT_HEAD, `${commit}\n`);
  await pack(git, repository, commit, entries);
  await made.take(tree, '', /^objects(\/pack(\/.*)?)?$/);

  const above = (name: string, kind: 'ignore' | 'attributes'): string =>
    ['', ...chainOf(parentOf(prefix))]
      .map((each) =>
        seenFrom(relativeTo(each, prefix), readHostFile(repository.share, join(repository.top, each, name)), kind),
      )
      .join('');
  made.write(
    'info/exclude',
    seenFrom(prefix, repository.read('info/exclude'), 'ignore') + above('.gitignore', 'ignore'),
  );
  made.write('info/attributes', seenFrom(prefix, repository.read('info/attributes'), 'attributes'));
  made.write(ATTRIBUTES_ABOVE, above('.gitattributes', 'attributes'));
  settings.push(['core.attributesfile', `.git/${ATTRIBUTES_ABOVE}`], ...(await addFilters(copy, made)));
  made.write('config', configText(settings));
  noteAttributes(copy);
  return made;
}

async function makeIndex(git: Git, entries: IndexEntry[], intended: string[]): Promise<void> {
  const later = new Set(intended);
  const lines = entries.flatMap(({ mode, id, stage, path }) =>
    later.has(path) ? [] : `${mode} ${id} ${stage}\t${path}`,
  );
  await git.run(['update-index', '-z', '--index-info'], asInput(lines));
  const sparse = entries.filter(({ tag }) => /s/i.test(tag)).map(({ path }) => path);
  if (sparse.length > 0) await git.run(['update-index', '--skip-worktree', '-z', '--stdin'], asInput(sparse));
  const add = ['--literal-pathspecs', 'add', '--intent-to-add', '--force', '--'];
  // It fails for a file that is gone, which the copy then does not miss.
  for (const path of intended) await git.run([...add, path]).catch(ignore);
}

/** What `git add -N` has put into the index. Beside an empty tree, git lists those only if it is asked to. */
async function addedWithoutContent({ git }: Repository, prefix: string): Promise<string[]> {
  const empty = (await git.run(['hash-object', '-t', 'tree', '--stdin'])).toString().trim();
  const list = async (which: string): Promise<string[]> =>
    fieldsOf(await git.run(['diff-index', '--cached', '--name-only', '-z', `--relative=${prefix}/`, which, empty]));
  const [all, whole] = await Promise.all([list('--ita-visible-in-index'), list('--ita-invisible-in-index')]);
  const known = new Set(whole);
  return all.filter((path) => !known.has(path));
}

/** The same tree gives the same commit, so importing again changes nothing. Undefined if no commit has the folder. */
async function commitOf(git: Git, folder: string): Promise<string | undefined> {
  const [tree, kind] = (await git.run(['cat-file', '--batch-check'], `${folder}\n`)).toString().split(' ');
  const text = `tree ${tree}\nauthor ${AUTHOR}\ncommitter ${AUTHOR}\n\nThe folder as the host last committed it\n`;
  if (kind !== 'tree') return undefined;
  return (await git.run(['hash-object', '-t', 'commit', '-w', '--stdin'], text)).toString().trim();
}

/** A partial clone may lack some. */
async function pack(
  git: Git,
  repository: Repository,
  commit: string | undefined,
  entries: IndexEntry[],
): Promise<void> {
  const staged = await repository.holds(entries.filter(({ mode }) => mode !== '160000').map(({ id }) => id));
  const args = ['pack-objects', '--revs', '--quiet', '--window=0', '--missing=allow-any'];
  const wanted = [...(commit ? [commit] : []), ...staged].map((id) => `${id}\n`).join('');
  await git.run([...args, join(git.folder, 'objects', 'pack', 'pack')], wanted);
}
