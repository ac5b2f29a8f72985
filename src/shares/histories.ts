import { join } from 'node:path';
import { listed } from '../base/text.ts';
import { copyWhole, copyWithoutGit } from './git-copy.ts';
import type { Copy } from './repository.ts';
import type { GitFolder } from './git-folder.ts';
import { copySubfolder } from './git-subfolder.ts';
import { CREDENTIAL, type HostEntry, type Skipped } from './host-entry.ts';
import { chainOf, isInside, joined, pathBetween, relativeTo } from './paths.ts';
import type { Repositories } from './repositories.ts';
import { type IndexEntry, layoutOf, type Repository } from './repository.ts';
import { indexWithout } from './uncommitted-secrets.ts';

export interface HistoryOptions {
  /** Where the sandbox has the share. */
  mount: string;
  /** Whether commits are made under the name that git has for the server's own account. */
  asPerson: boolean;
}

/** What a `.git` is added to. */
interface Import {
  entries: HostEntry[];
  skipped: Skipped[];
  notices: string[];
  add: (entry: HostEntry) => void;
}

/** Gives each repository of an import its `.git`, or says why it has none. */
export class Histories implements Disposable {
  readonly #repositories: Repositories;
  readonly #options: HistoryOptions;
  readonly #import: Import;
  readonly #kept: Disposable[] = [];

  constructor(repositories: Repositories, options: HistoryOptions, into: Import) {
    [this.#repositories, this.#options, this.#import] = [repositories, options, into];
  }

  /** Whether the copy of a folder will have one. */
  async comesWith(folder: string, repository: Repository | undefined): Promise<boolean> {
    return !!repository?.layout && !(await this.#whyNot(folder, repository));
  }

  /** Call when all else in the folder has been chosen. `repository` is undefined if the host has no git. */
  async add(folder: string, repository: Repository | undefined): Promise<void> {
    const { tree, source } = this.#repositories;
    const isTop = repository?.pathOf(folder) === '';
    const why =
      repository && (isTop || folder === source) && repository.layout && (await this.#whyNot(folder, repository));
    const made = why ? undefined : await this.#copy(folder, repository);
    for (const entry of made?.entries ?? []) this.#import.add(entry);
    this.#import.skipped.push(...(made?.skipped ?? []));
    if (made) return;
    if (!tree.stat(joined(folder, '.git'))) this.#import.notices.push(`The copy has no git history, as ${why}.`);
    else
      this.#import.skipped.push({
        path: joined(folder, '.git'),
        reason: `gives the copy no history, as ${why || 'it leads to no repository that the server can read in the share'}`,
      });
  }

  [Symbol.dispose](): void {
    for (const each of this.#kept) each[Symbol.dispose]();
  }

  async #whyNot(folder: string, repository: Repository): Promise<string | undefined> {
    const { layout, settings } = repository;
    if (!layout || !repository.isShared) return 'the repository is outside the share';
    const prefix = repository.pathOf(folder);
    if (prefix === '')
      return layout.gitDir !== layout.commonDir && settings.get('extensions.refstorage') === 'reftable'
        ? 'it is a linked worktree of a repository in the reftable format'
        : undefined;
    if (!(await repository.tracked())(prefix)) return 'git tracks nothing in the folder';
    return (await repository.hasOwnObjects()) ? undefined : "some of the repository's objects are in another place";
  }

  async #copy(folder: string, repository: Repository | undefined): Promise<GitFolder | undefined> {
    const { tree, source, scratch } = this.#repositories;
    if (!repository) {
      const layout = layoutOf(tree, join(tree.root, folder));
      const isShared = layout && Object.values(layout).every((path) => pathBetween(tree.root, path) !== undefined);
      return isShared ? copyWithoutGit(tree, folder, layout) : undefined;
    }
    const prefix = repository.pathOf(folder);
    if (!repository.layout || (prefix !== '' && folder !== source)) return undefined;
    const copy = await this.#describe(folder, repository);
    if (prefix === '') return copyWhole(copy);
    copy.notices.push(
      `This is a part of a repository, so its copy has one commit: the folder as it was last committed. The history, stashes and any merge or rebase in progress stay in ${joined(copy.mount, pathBetween(tree.root, repository.top) ?? '')}.`,
    );
    return copySubfolder(copy, scratch, this.#kept);
  }

  async #describe(folder: string, repository: Repository): Promise<Copy> {
    const { entries, skipped, notices } = this.#import;
    const prefix = repository.pathOf(folder);
    const inRepository = (path: string): string => joined(prefix, relativeTo(folder, path));
    const taken = new Set(entries.flatMap(({ path }) => (isInside(path, folder) ? inRepository(path) : [])));
    const reasons = new Map(
      skipped.flatMap(({ path, reason }) =>
        isInside(path, folder) ? [[inRepository(path.replace(/\/$/, '')), reason]] : [],
      ),
    );
    const reasonFor = (path: string): string | undefined =>
      reasons.get(chainOf(path).find((each) => reasons.has(each)) ?? '');
    const isLeftOut = ({ path, stage }: IndexEntry): boolean =>
      stage === '0' && isInside(path, prefix) && !taken.has(path) && (!path.isWellFormed() || !!reasonFor(path));
    const missing = (await repository.index()).filter(isLeftOut).map(({ path }) => path);
    const secrets = new Set(missing.filter((path) => reasonFor(path) === CREDENTIAL));
    const index = await indexWithout(repository, secrets);
    const leftOut = index.filter(isLeftOut).map(({ path }) => path);
    const committed = leftOut.filter((path) => secrets.has(path)).map((path) => relativeTo(prefix, path));
    if (committed.length > 0)
      notices.push(`git tracks ${listed(committed)}, so the imported history has what was committed of it.`);
    return { ...this.#options, repository, folder, taken, leftOut, secrets, index, notices };
  }
}
