import { isUtf8 } from 'node:buffer';
import { accessSync, constants, existsSync, readlinkSync, realpathSync, type Stats } from 'node:fs';
import { join } from 'node:path';
import { hasCode, PymcpError } from '../base/errors.ts';
import { listed, MB } from '../base/text.ts';
import { linkStaysInside } from '../fs-guard/archive-names.ts';
import { isCredential } from './credentials.ts';
import { Exposure } from './exposure.ts';
import { ENVIRONMENT_MARK, isGenerated } from './generated.ts';
import { Histories, type HistoryOptions } from './histories.ts';
import { CREDENTIAL, entryAt, type HostEntry, type Skipped } from './host-entry.ts';
import type { HostTree } from './host-tree.ts';
import { isInside, joined, nameOf, pathBetween, relativeTo } from './paths.ts';
import { hasGit, Repositories } from './repositories.ts';
import type { Repository } from './repository.ts';

export interface SelectionOptions extends HistoryOptions {
  /** Folders of the host that are never taken. */
  own: string[];
  scratch: string;
}

/** The rules that apply in one folder. */
interface Scope {
  repository: Repository | undefined;
  /** Whether the copy gets a history, with what was committed of the files here. */
  hasHistory: boolean;
  /** Why the folder would be left out, except for the files that git tracks in it. */
  unwanted?: string;
}

const MAX_ENTRIES = 200_000;
export const IGNORED = 'ignored';
const MAX_DEPTH = 100;
const COMMITTED_BYTES = 16 * MB;

/** What an import of `source` takes. `source` has no link in it, and is taken even if git ignores it. */
export class Selection implements Disposable {
  /** Parents first. */
  entries: HostEntry[] = [];
  readonly skipped: Skipped[] = [];
  readonly notices: string[] = [];
  readonly #tree: HostTree;
  readonly #source: string;
  readonly #repositories: Repositories;
  readonly #histories: Histories;
  readonly #own: string[];
  /** Credentials whatever their name, by their paths in the share. */
  readonly #refused: string[] = [];
  /** What looks like a credential, and is taken as the history has it anyway. */
  readonly #committed: string[] = [];
  #exposure: Exposure | undefined;

  constructor(tree: HostTree, source: string, options: SelectionOptions) {
    [this.#tree, this.#source] = [tree, source];
    this.#repositories = new Repositories(tree, source, options.scratch);
    this.#histories = new Histories(this.#repositories, options, this);
    this.#own = options.own.flatMap((path) => pathBetween(tree.root, path) || []);
  }

  async gather(): Promise<void> {
    const isFolder = this.#tree.stat(this.#source)?.isDirectory();
    const repository = isFolder && (await hasGit()) ? await this.#repositories.in(this.#source) : undefined;
    const hasHistory = await this.#histories.comesWith(this.#source, repository);
    await this.#visit(this.#source, { repository, hasHistory }, false);
    const committed = this.#committed.map((path) => relativeTo(this.#source, path));
    if (committed.length > 0)
      this.notices.push(
        `These look like credentials, and came along since the history has them as they are: ${listed(committed)}.`,
      );
    if (isFolder && !repository?.layout)
      this.notices.push(
        repository
          ? 'The folder is no part of a git repository, so everything was copied except caches, credentials and what its .gitignore files name.'
          : 'The host has no git, so ignore files were not applied. Everything was copied except caches and credentials.',
      );
  }

  add(entry: HostEntry): void {
    if (this.entries.push(entry) > MAX_ENTRIES)
      throw new PymcpError(
        'too_large',
        `It has more than ${MAX_ENTRIES.toLocaleString('en')} files and folders. Nothing was imported.`,
        'Import a part of it, or read it where it is.',
      );
  }

  [Symbol.dispose](): void {
    this.#histories[Symbol.dispose]();
    this.#repositories[Symbol.dispose]();
  }

  async #visit(path: string, scope: Scope, isTracked: boolean): Promise<void> {
    const found = this.#tree.stat(path);
    if (!found) return;
    const [entry, isFolder] = [entryAt(this.#tree, path, found), found.isDirectory()];
    const skip = (reason: string): void => void this.skipped.push({ path: path + (isFolder ? '/' : ''), reason });
    const objection = this.#objection(path, found);
    const isSecret = scope.unwanted === CREDENTIAL || this.#isCredential(path);
    const isCache = isFolder && path !== this.#source && this.#isCache(path);
    const unwanted = isSecret ? CREDENTIAL : (scope.unwanted ?? (isCache ? 'is a cache or an environment' : undefined));
    if (isSecret && found.isSymbolicLink()) await this.#refuseTargetOf(path, scope);
    if (objection) return skip(isSecret ? CREDENTIAL : objection);
    if (unwanted && (!isTracked || (isSecret && !scope.hasHistory))) return skip(unwanted);
    if (!isFolder && (isSecret || (await this.#isLinkedToCredential(found)))) {
      if (!(await this.#takeAsCommitted(entry, scope))) return skip(CREDENTIAL);
    }
    this.add(entry);
    await (isFolder ? this.#visitFolder(path, { ...scope, unwanted }) : this.#tree.pause());
  }

  async #visitFolder(folder: string, outer: Scope): Promise<void> {
    const names = this.#names(folder);
    const hasOwn = names.includes('.git');
    const repository = hasOwn && outer.repository ? await this.#repositories.in(folder) : outer.repository;
    const scope: Scope =
      repository === outer.repository
        ? outer
        : {
            repository,
            hasHistory: await this.#histories.comesWith(folder, repository),
            unwanted: outer.unwanted === CREDENTIAL ? CREDENTIAL : undefined,
          };
    const [prefix, tracks] = [repository?.pathOf(folder) ?? '', await repository?.tracked()];
    const untracked = names.filter((name) => name !== '.git' && !tracks?.(joined(prefix, name)));
    const answers = await repository?.git.ignores(untracked.map((name) => joined(prefix, name)));
    const isIgnored = new Map(untracked.map((name, index) => [name, answers?.[index] ?? false]));
    for (const name of names.filter((each) => each !== '.git')) {
      const inner = isIgnored.get(name) ? { ...scope, unwanted: scope.unwanted ?? IGNORED } : scope;
      await this.#visit(joined(folder, name), inner, !isIgnored.has(name));
    }
    // Last, when it is known which tracked files stay behind.
    if (hasOwn || (folder === this.#source && repository?.layout)) await this.#histories.add(folder, repository);
  }

  /** The very bytes that were compared are taken. */
  async #takeAsCommitted(entry: HostEntry, { repository, hasHistory }: Scope): Promise<boolean> {
    const bytes = entry.target ? Buffer.from(entry.target) : this.#tree.readSmall(entry.path, COMMITTED_BYTES);
    if (!bytes || !hasHistory || !(await repository?.isCommitted(repository.pathOf(entry.path), bytes))) return false;
    if (entry.kind === 'f') Object.assign(entry, { bytes, size: bytes.length });
    this.#committed.push(entry.path);
    return true;
  }

  /** It may have been taken already. */
  async #refuseTargetOf(link: string, scope: Scope): Promise<void> {
    const { root } = this.#tree;
    const target = existsSync(join(root, link)) && pathBetween(root, realpathSync(join(root, link)));
    if (!target || isInside(this.#source, target)) return;
    this.#refused.push(target);
    const going = new Set<HostEntry>();
    for (const entry of this.entries.filter(({ path, kind }) => kind !== 'd' && isInside(path, target)))
      if (!(await this.#takeAsCommitted(entry, scope))) going.add(entry);
    for (const { path } of going) this.skipped.push({ path, reason: CREDENTIAL });
    this.entries = this.entries.filter((entry) => !going.has(entry));
  }

  #isCredential(path: string): boolean {
    return (
      isCredential(path, (most) => this.#tree.readSmall(path, most)) ||
      this.#refused.some((each) => isInside(path, each))
    );
  }

  async #isLinkedToCredential(file: Stats): Promise<boolean> {
    if (!file.isFile() || file.nlink < 2) return false;
    if (!this.#exposure) await (this.#exposure = new Exposure([this.#tree.root], [])).credentials();
    return this.#exposure.includes(file);
  }

  #isCache(folder: string): boolean {
    return isGenerated(nameOf(folder)) || !!this.#tree.stat(joined(folder, ENVIRONMENT_MARK));
  }

  #objection(path: string, found: Stats): string | undefined {
    const tree = this.#tree;
    if (this.#own.some((each) => isInside(path, each))) return CREDENTIAL;
    if (nameOf(path).startsWith('.pymcp')) return "is pymcp's own";
    const parts = relativeTo(this.#source, path).split('/');
    if (found.isSymbolicLink())
      return linkStaysInside(parts, readlinkSync(tree.at(path))) ? undefined : 'is a link that leads outside';
    if (!found.isFile() && !found.isDirectory()) return 'is a pipe, socket or device';
    if (parts.length > MAX_DEPTH) return 'lies too deep';
    try {
      accessSync(tree.at(path), constants.R_OK | (found.isDirectory() ? constants.X_OK : 0));
      return undefined;
    } catch (error) {
      if (hasCode(error, 'EACCES', 'EPERM', 'ENOENT')) return 'cannot be read by the server';
      throw error;
    }
  }

  #names(folder: string): string[] {
    const names = this.#tree.list(folder);
    for (const name of names)
      if (!isUtf8(name))
        this.skipped.push({ path: joined(folder, name.toString()), reason: 'has a name that is not UTF-8' });
    return names.filter(isUtf8).map(String);
  }
}
