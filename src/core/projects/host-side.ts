import { join } from 'node:path';
import { attempt, hasCode } from '../../base/errors.ts';
import { MB } from '../../base/text.ts';
import type { GuardedPath } from '../../fs-guard/path.ts';
import type { Comparison } from '../../sandbox/baseline.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import { isCredential } from '../../shares/credentials.ts';
import { Git } from '../../shares/git.ts';
import { HostTree } from '../../shares/host-tree.ts';
import { chainOf, isInside, joined, parentOf, relativeTo } from '../../shares/paths.ts';
import { hasGit, Repositories, scratchIn } from '../../shares/repositories.ts';
import { readHostFile, type Repository } from '../../shares/repository.ts';
import type { Entry } from '../../shares/entry.ts';
import type { Origin } from './destination.ts';

const IGNORE_FILE = '.gitignore';

/** The folder that an import came from, and what git says there. Paths are those of the workspace. */
export class HostSide implements Disposable {
  readonly hasGit: boolean;
  readonly #sandbox: Sandbox;
  readonly #found: Comparison;
  readonly #root: string;
  readonly #scratch: string;
  /** Undefined for an upload. */
  readonly #repositories: Repositories | undefined;
  /** For each repository, its folders with nothing in them but the ignore files, as they are after a write-back. */
  readonly #outlines = new Map<Repository | undefined, { git: Git; folders: Set<string> }>();

  private constructor(sandbox: Sandbox, found: Comparison, origin: Origin | undefined, stateDir: string, git: boolean) {
    [this.#sandbox, this.#found, this.#root, this.hasGit] = [sandbox, found, found.root ?? '', git];
    this.#scratch = scratchIn(stateDir);
    this.#repositories = origin && new Repositories(new HostTree(origin.share), origin.source, this.#scratch);
  }

  static async open(
    sandbox: Sandbox,
    found: Comparison,
    origin: Origin | undefined,
    stateDir: string,
  ): Promise<HostSide> {
    return new HostSide(sandbox, found, origin, stateDir, await hasGit());
  }

  /** The repository whose rules hold in a folder, and a path from its top. */
  async place(folder: string, path = folder): Promise<{ repository: Repository; path: string } | undefined> {
    if (!this.#repositories || !this.hasGit) return undefined;
    const { source } = this.#repositories;
    const repository = await this.#repositories.in(
      isInside(folder, this.#root) ? this.#inShare(folder) : parentOf(source),
    );
    return { repository, path: repository.pathOf(this.#inShare(path)) };
  }

  async ignores(path: string, isFolder: boolean): Promise<boolean> {
    if (!this.hasGit) return false;
    const { repository, path: inner = relativeTo(this.#root, path) } = (await this.place(parentOf(path), path)) ?? {};
    if ((await repository?.tracked())?.(inner)) return false;
    const { git, folders } = this.#outlineOf(repository);
    for (let [folder, own] = [inner, path]; folder !== '' && !folders.has(parentOf(folder)); ) {
      const isAbove = own === this.#root || !isInside(own, this.#root);
      [folder, own] = [parentOf(folder), isAbove ? own : parentOf(own)];
      const rules = await this.#ignoreFile(isAbove ? undefined : own, repository, folder);
      outline(() => rules && git.write(joined('worktree', folder, IGNORE_FILE), rules));
      folders.add(folder);
    }
    outline(() => isFolder && git.makeFolder(joined('worktree', inner)));
    return (await git.ignores([inner]))[0] ?? false;
  }

  /** By path, the value of each git attribute of that name that is set on the host. */
  async attribute(name: string, paths: string[]): Promise<Map<string, string>> {
    const [groups, found] = [new Map<Repository, Map<string, string>>(), new Map<string, string>()];
    for (const path of paths) {
      const place = await this.place(parentOf(path), path);
      if (place) groups.set(place.repository, (groups.get(place.repository) ?? new Map()).set(place.path, path));
    }
    for (const [repository, own] of groups)
      for (const [path, value] of await repository.attribute(name, [...own.keys()]))
        found.set(own.get(path) ?? '', value);
    return found;
  }

  /** Undefined if the host has nothing there, or is not known. */
  async versionOf(path: string): Promise<Entry | undefined> {
    return this.#repositories?.tree.versionOf(this.#inShare(path));
  }

  /** Whether the host has a credential there, or on the way. A file that is as it was committed is none. */
  async guards(path: string): Promise<boolean> {
    const { tree } = this.#repositories ?? {};
    const isSecret = (each: string): boolean => isCredential(each, (most) => tree?.readSmall(each, most));
    if (!tree || !chainOf(this.#inShare(path)).some(isSecret)) return false;
    const [bytes, place] = [tree.readSmall(this.#inShare(path), 16 * MB), await this.place(parentOf(path), path)];
    return !(bytes && place && (await place.repository.isCommitted(place.path, bytes)));
  }

  [Symbol.dispose](): void {
    for (const { git } of this.#outlines.values()) git[Symbol.dispose]();
    this.#repositories?.[Symbol.dispose]();
    this.#repositories?.tree[Symbol.dispose]();
  }

  #inShare(path: string): string {
    return joined(this.#repositories?.source ?? '', relativeTo(this.#root, path));
  }

  #outlineOf(repository: Repository | undefined): { git: Git; folders: Set<string> } {
    let found = this.#outlines.get(repository);
    if (!found) {
      found = { git: new Git(this.#scratch, repository?.settings.forHost() ?? []), folders: new Set() };
      this.#outlines.set(repository, found);
      found.git.write('info/exclude', repository?.read('info/exclude') ?? '');
    }
    return found;
  }

  /** The session's, or else the host's: that may be above the import, or have ignored itself. */
  async #ignoreFile(
    own: string | undefined,
    repository: Repository | undefined,
    folder: string,
  ): Promise<Buffer | undefined> {
    if (own !== undefined) {
      const path = joined(own, IGNORE_FILE);
      const read = await this.#sandbox
        .request('read', { path: `/workspace/${path}` as GuardedPath, offset: 0, length: MB })
        .catch((error: unknown) => (hasCode(error, 'sandbox_lost') ? Promise.reject(error) : undefined));
      if (read || this.#found.rows.get(path)?.base) return read?.body;
    }
    return repository && readHostFile(repository.share, join(repository.top, folder, IGNORE_FILE));
  }
}

/** The session's names may be too long for the host, or clash there. Then the write-back itself fails, and says so. */
function outline(make: () => unknown): void {
  attempt(make, 'ENAMETOOLONG', 'EEXIST', 'ENOTDIR', 'EISDIR');
}
