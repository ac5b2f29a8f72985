import { dirname, join } from 'node:path';
import { removeOlderThan } from '../base/files.ts';
import { DAY_MS } from '../base/stored.ts';
import { askGit } from './git.ts';
import type { HostTree } from './host-tree.ts';
import { chainOf, isInside, parentOf, pathBetween } from './paths.ts';
import { layoutOf, Repository } from './repository.ts';

/** Where git's own folders are made. What a killed server has left there goes after a day. */
export function scratchIn(stateDir: string): string {
  const folder = join(stateDir, 'cache', 'git');
  removeOlderThan(DAY_MS, folder);
  return folder;
}

export function hasGit(): Promise<boolean> {
  return askGit(['--version']).then(Boolean, () => false);
}

/** The repositories around and below one folder or file of a share, which is called the source. */
export class Repositories implements Disposable {
  readonly tree: HostTree;
  readonly source: string;
  readonly scratch: string;
  /** By the whole path of its top. */
  readonly #opened = new Map<string, Repository>();
  readonly #byFolder = new Map<string, Repository>();

  constructor(tree: HostTree, source: string, scratch: string) {
    [this.tree, this.source, this.scratch] = [tree, source, scratch];
  }

  /** The one whose rules hold in a folder of the share, at or below the source. */
  async in(folder: string): Promise<Repository> {
    let found = this.#byFolder.get(folder);
    if (!found) {
      const isBelow = folder !== this.source && isInside(folder, this.source);
      const own = this.tree.stat(folder)?.isDirectory() ? await this.#at(join(this.tree.root, folder)) : undefined;
      found = own ?? (isBelow ? await this.in(parentOf(folder)) : await this.#around(folder));
      this.#byFolder.set(folder, found);
    }
    return found;
  }

  [Symbol.dispose](): void {
    for (const each of this.#opened.values()) each[Symbol.dispose]();
  }

  /** A folder that is asked for by name is taken even if it is ignored, and then only its own rules apply. */
  async #around(folder: string): Promise<Repository> {
    const whole = join(this.tree.root, folder);
    let outer: Repository | undefined;
    for (let each = whole; !outer && dirname(each) !== each; ) outer = await this.#at((each = dirname(each)));
    outer ??= await this.#plain(this.tree.root);
    const chain = chainOf(pathBetween(outer.top, whole) ?? '');
    const isTracked = (await outer.tracked())(chain.at(-1) ?? '');
    return !isTracked && (await outer.git.ignores(chain)).includes(true) ? this.#plain(whole) : outer;
  }

  async #at(top: string): Promise<Repository | undefined> {
    const layout = layoutOf(this.tree, top);
    return layout && this.#keep(top, () => Repository.open(this.tree, this.scratch, top, layout));
  }

  #plain(top: string): Promise<Repository> {
    return this.#keep(top, () => Repository.open(this.tree, this.scratch, top));
  }

  async #keep(top: string, open: () => Promise<Repository>): Promise<Repository> {
    const repository = this.#opened.get(top) ?? (await open());
    this.#opened.set(top, repository);
    return repository;
  }
}
