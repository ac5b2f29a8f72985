import { chainOf, inWalkOrder, joined, parentOf, relativeTo } from './paths.ts';
import { entryAt, type HostEntry, type Skipped } from './host-entry.ts';
import type { HostTree } from './host-tree.ts';

// By their paths in `.git`. All else stays behind, since hooks and settings can run programs, and logs can hold a token.
/** What each worktree has of its own, with the state of a merge, a rebase or the like. */
export const OF_WORKTREE =
  /^((ORIG_|MERGE_|REBASE_|REVERT_|CHERRY_PICK_)?HEAD|(MERGE|SQUASH)_M\w+|AUTO_MERGE|BISECT_[A-Z_]+|index|sharedindex\.\w+|(rebase-merge|rebase-apply|sequencer|refs\/(bisect|rewritten))(\/.*)?|refs|info(\/sparse-checkout)?)$/s;
export const IN_COMMON =
  /^(packed-refs|shallow|(refs(?!\/(bisect|rewritten)\b)|reftable|objects)(\/.*)?|info(\/(exclude|attributes))?|logs(\/refs(\/stash)?)?)$/s;

/** The `.git` of a copy, as it is put together. It is always a folder that needs no other. */
export class GitFolder {
  readonly skipped: Skipped[] = [];
  readonly #path: string;
  readonly #entries = new Map<string, HostEntry>();

  /** `folder` is the path in the share of what it is to be in. */
  constructor(folder: string) {
    this.#path = joined(folder, '.git');
    this.#makeFolders('refs');
  }

  /** Parents first. */
  get entries(): HostEntry[] {
    return [...this.#entries.values()].sort((one, other) => inWalkOrder(one.path, other.path));
  }

  write(name: string, content: string | Buffer): void {
    const [path, bytes] = [joined(this.#path, name), Buffer.from(content)];
    this.#makeFolders(parentOf(name));
    // git does not trust an index that is older than the files in it.
    this.#entries.set(path, { path, kind: 'f', mode: 0o644, size: bytes.length, modifiedMs: Date.now(), bytes });
  }

  /** Says whether it was there. */
  drop(name: string): boolean {
    return this.#entries.delete(joined(this.#path, name));
  }

  /** Takes the wanted files of a git folder. No link is followed. */
  async take(tree: HostTree, git: string, wanted: RegExp, folder = git): Promise<void> {
    for (const child of tree.list(folder).map((name) => joined(folder, name.toString()))) {
      const [name, found] = [relativeTo(git, child), tree.stat(child)];
      const path = joined(this.#path, name);
      if (name === 'hooks' && wanted === IN_COMMON) this.skipped.push({ path: `${path}/`, reason: 'can run programs' });
      if (!found || !wanted.test(name) || name.endsWith('.lock')) continue;
      if (/^objects\/info\/(http-)?alternates$/.test(name) || (!found.isFile() && !found.isDirectory()))
        this.skipped.push({ path, reason: 'points to another place, so some history may be missing' });
      else {
        this.#entries.set(path, { ...entryAt(tree, child, found), path, from: [tree, child] });
        await (found.isDirectory() ? this.take(tree, git, wanted, child) : tree.pause());
      }
    }
  }

  #makeFolders(name: string): void {
    for (const path of ['', ...chainOf(name)].map((each) => joined(this.#path, each)))
      if (!this.#entries.has(path)) this.#entries.set(path, { path, kind: 'd', mode: 0o755, size: 0, modifiedMs: 0 });
  }
}
