import { existsSync, realpathSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { PymcpError } from '../base/errors.ts';
import { MB } from '../base/text.ts';
import { ignore, once } from '../base/waiting.ts';
import { GitFolder } from './git-folder.ts';
import { GitSettings } from './git-settings.ts';
import { asInput, askGit, blobId, fieldsOf, Git } from './git.ts';
import { HostTree } from './host-tree.ts';
import { withLf } from './line-ends.ts';
import { parentOf, pathBetween } from './paths.ts';

/** Where a repository's parts are on the host. A linked worktree has a `gitDir` of its own, and shares the rest. */
export interface Layout {
  top: string;
  gitDir: string;
  commonDir: string;
}

export interface IndexEntry {
  /** As `git ls-files -v` marks it: `S` for what a sparse checkout leaves out, and lower case for "assume unchanged". */
  tag: string;
  mode: string;
  id: string;
  stage: string;
  path: string;
}

const INDEX_BYTES = 512 * MB;

/** A file of the host by its whole path. In the share, no link is followed. */
export function readHostFile(share: HostTree, path: string, maxBytes = 16 * MB): Buffer | undefined {
  const inside = pathBetween(share.root, path);
  if (inside !== undefined) return share.readSmall(inside, maxBytes);
  if (!existsSync(path)) return undefined;
  using around = new HostTree(join(path, '..'));
  return around.readSmall(pathBetween(join(path, '..'), path) ?? '', maxBytes);
}

/** Undefined unless the folder's `.git` is a repository that the server can read, or points to one. */
export function layoutOf(share: HostTree, top: string): Layout | undefined {
  const target = (from: string, name: string, form: RegExp): string | undefined => {
    const path = form.exec(readHostFile(share, join(from, name), 4096)?.toString() ?? '')?.[1];
    return path && existsSync(resolve(from, path)) ? realpathSync(resolve(from, path)) : undefined;
  };
  if (!existsSync(join(top, '.git'))) return undefined;
  const gitDir = target(top, '.git', /^gitdir: (.+)/) ?? realpathSync(join(top, '.git'));
  const commonDir = target(gitDir, 'commondir', /^(.+)/) ?? gitDir;
  const isWhole = readHostFile(share, join(gitDir, 'HEAD')) && existsSync(join(commonDir, 'objects'));
  return isWhole ? { top, gitDir, commonDir } : undefined;
}

/** What git says of a folder of the host. One that is no repository has its ignore files, and nothing tracked. */
export class Repository implements Disposable {
  readonly share: HostTree;
  readonly top: string;
  readonly layout: Layout | undefined;
  readonly settings: GitSettings;
  readonly git: Git;
  readonly #ignoresCase: boolean;

  private constructor(share: HostTree, top: string, layout: Layout | undefined, settings: GitSettings, git: Git) {
    [this.share, this.top, this.layout, this.settings, this.git] = [share, top, layout, settings, git];
    this.#ignoresCase = settings.isOn('core.ignorecase');
  }

  static async open(share: HostTree, scratch: string, top: string, layout?: Layout): Promise<Repository> {
    const files = layout ? [join(layout.commonDir, 'config'), join(layout.gitDir, 'config.worktree')] : [];
    const own = files.flatMap((path) => [readHostFile(share, path) ?? Buffer.alloc(0), Buffer.from('\n')]);
    const settings = await GitSettings.read(layout?.gitDir ?? join(scratch, 'none'), Buffer.concat(own));
    const index = layout && readHostFile(share, join(layout.gitDir, 'index'), INDEX_BYTES);
    if (layout && !index && existsSync(join(layout.gitDir, 'index')))
      throw new PymcpError(
        'permission_denied',
        "The server cannot read the repository's index, and so cannot tell what git tracks.",
        "Ask the user to make `.git` readable for the server's account.",
      );
    const repository = new Repository(share, top, layout, settings, new Git(scratch, settings.forHost(), top));
    if (layout) repository.#furnish(layout, index);
    return repository;
  }

  /** Whether all of it is in the share, so that its history may be copied. */
  get isShared(): boolean {
    const isInShare = (path: string): boolean => pathBetween(this.share.root, path) !== undefined;
    return !!this.layout && [this.top, this.layout.gitDir, this.layout.commonDir].every(isInShare);
  }

  /** A path of the share, from the repository's top. */
  pathOf(inShare: string): string {
    return pathBetween(this.top, join(this.share.root, inShare)) ?? '';
  }

  /** A file of `.git` that all worktrees have in common. */
  read(name: string): Buffer | undefined {
    return this.layout && readHostFile(this.share, join(this.layout.commonDir, name));
  }

  readonly index = once(async (): Promise<IndexEntry[]> => {
    const listing = this.layout ? fieldsOf(await this.git.run(['ls-files', '-z', '--stage', '-v'])) : [];
    return listing.map((line) => {
      const at = line.indexOf('\t');
      const [tag = '', mode = '', id = '', stage = ''] = line.slice(0, at).split(' ');
      return { tag, mode, id, stage, path: line.slice(at + 1) };
    });
  });

  /** Tells whether git tracks a path, or anything in it. */
  readonly tracked = once(async (): Promise<(path: string) => boolean> => {
    const keyOf = (path: string): string => (this.#ignoresCase ? path.toLowerCase() : path).normalize();
    const keys = new Set<string>();
    for (const { path } of await this.index()) {
      for (let each = keyOf(path); each && !keys.has(each); each = parentOf(each)) keys.add(each);
      await this.share.pause();
    }
    return (path) => keys.has(keyOf(path));
  });

  /** Undefined before the first commit. `branch` is `HEAD` where that is detached. */
  readonly head = once(async (): Promise<{ id: string; branch: string } | undefined> => {
    const args = [`--git-dir=${this.layout?.gitDir}`, 'rev-parse', 'HEAD', '--symbolic-full-name', 'HEAD'];
    const [id, branch] = (this.layout && (await askGit(args).catch(ignore))?.toString().split('\n')) ?? [];
    return id && branch ? { id, branch } : undefined;
  });

  /** False if a link or `alternates` leads to some, since git would follow that out of the share. */
  readonly hasOwnObjects = once(async (): Promise<boolean> => {
    if (!this.layout || !this.isShared) return false;
    const listing = new GitFolder('');
    await listing.take(this.share, pathBetween(this.share.root, this.layout.commonDir) ?? '', /^objects(\/.*)?$/s);
    return listing.skipped.length === 0;
  });

  /** By path, the id of each file in the last commit. */
  readonly committed = once(async (): Promise<Map<string, string>> => {
    const head = (await this.hasOwnObjects()) ? await this.head() : undefined;
    const listing = head && (await this.git.run(['ls-tree', '-r', '-z', head.id]).catch(ignore));
    const lines = listing ? fieldsOf(listing) : [];
    return new Map(lines.map((line) => [line.slice(line.indexOf('\t') + 1), line.split(/[ \t]/, 3)[2] ?? '']));
  });

  /** Whether the history that an import takes has these bytes at the path, in its last commit. Line ends may differ. */
  async isCommitted(path: string, bytes: Buffer): Promise<boolean> {
    return this.isBlob((await this.committed()).get(path), bytes);
  }

  isBlob(id: string | undefined, bytes: Buffer): boolean {
    return [bytes, withLf(bytes)].some((each) => blobId(each, this.settings.hash) === id);
  }

  /** Those of the objects that it has. */
  async holds(ids: string[]): Promise<Set<string>> {
    const lines = (await this.git.run(['cat-file', '--batch-check'], `${ids.join('\n')}\n`)).toString().split('\n');
    return new Set(ids.filter((_, index) => !lines[index]?.endsWith(' missing')));
  }

  /** By path, the value of each attribute that is set. */
  async attribute(name: string, paths: string[]): Promise<Map<string, string>> {
    const found = new Map<string, string>();
    if (paths.length === 0 || !this.layout) return found;
    const fields = fieldsOf(await this.git.run(['check-attr', '-z', '--stdin', name], asInput(paths)));
    for (const [index, path] of paths.entries()) {
      const value = fields[index * 3 + 2] ?? 'unset';
      if (value !== 'unspecified' && value !== 'unset') found.set(path, value);
    }
    return found;
  }

  [Symbol.dispose](): void {
    this.git[Symbol.dispose]();
  }

  #furnish({ gitDir, commonDir }: Layout, index: Buffer | undefined): void {
    using own = new HostTree(gitDir);
    if (index) this.git.write('index', index);
    for (const name of own
      .list('')
      .map(String)
      .filter((each) => /^sharedindex\.\w+$/.test(each)))
      this.git.write(name, readHostFile(this.share, join(gitDir, name), INDEX_BYTES) ?? '');
    for (const name of ['info/exclude', 'info/attributes', 'shallow'])
      if (this.read(name)) this.git.write(name, this.read(name) ?? '');
    this.git.write('objects/info/alternates', `${JSON.stringify(join(commonDir, 'objects'))}\n`);
  }
}

/** A folder that is being imported, and what has become of its tracked files. */
export interface Copy {
  repository: Repository;
  /** Its path in the share, and the share's in the sandbox. */
  folder: string;
  mount: string;
  /** By their paths from the repository's top: the files that are taken, and those that are left out. */
  taken: Set<string>;
  leftOut: string[];
  /** The tracked credentials that stay behind, and the index without what was staged of them. */
  secrets: Set<string>;
  index: IndexEntry[];
  asPerson: boolean;
  notices: string[];
}
