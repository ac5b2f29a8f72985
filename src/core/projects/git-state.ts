import { buffer } from 'node:stream/consumers';
import { hasCode } from '../../base/errors.ts';
import { MB } from '../../base/text.ts';
import { ignore } from '../../base/waiting.ts';
import { type Comparison, contentOf } from '../../sandbox/baseline.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import { IMPORT_HEAD } from '../../shares/git-copy.ts';
import { fieldsOf } from '../../shares/git.ts';
import { isInside, joined, relativeTo } from '../../shares/paths.ts';
import { readHostFile, type Repository } from '../../shares/repository.ts';
import { isSame } from '../../shares/entry.ts';
import { type Commit, gitIn, notImported, onOtherBranches, ownCommits, type RunGit, takenByHost } from './commits.ts';
import type { HostSide } from './host-side.ts';

// HEAD, the index and the branches make sense only together. So importing again brings all of the host's, or none.

const STATE = /^(HEAD|index|sharedindex\.\w+|packed-refs|(refs\/heads|reftable)\/.*|info\/sparse-checkout)$/s;
const IN_PROGRESS =
  /^((MERGE_|REBASE_|REVERT_|CHERRY_PICK_)\w+|AUTO_MERGE|BISECT_\w+|(rebase-merge|rebase-apply|sequencer)(\/.*)?)$/s;
const HEADS = /^(MERGE_HEAD|REVERT_HEAD|CHERRY_PICK_HEAD|BISECT_LOG|rebase-merge|rebase-apply|sequencer)$/;

/** What importing again does to the repositories in which the session has used git. */
export class GitStates {
  /** Paths whose present version the host has had, so that the host's may replace it. */
  readonly yielding = new Set<string>();
  /** Paths that the host has as the session committed them, so that the session's further edits are no conflict. */
  readonly caughtUp = new Set<string>();
  readonly notices: string[] = [];
  /** The `.git` folders that the session has used, and those among them that stay as it has them. */
  readonly #used: string[] = [];
  readonly #kept: string[] = [];
  readonly #sandbox: Sandbox;
  readonly #found: Comparison;

  constructor(sandbox: Sandbox, found: Comparison) {
    [this.#sandbox, this.#found] = [sandbox, found];
  }

  async examine(host: HostSide): Promise<void> {
    const changed = new Map<string, string[]>();
    for (const [path, { base, now }] of this.#found.rows) {
      const [, folder, name = ''] = /^(|.*?\/)\.git\/(.*)$/s.exec(path) ?? [];
      if (folder === undefined || isSame(base, now) || name.startsWith('objects/')) continue;
      changed.set(folder.slice(0, -1), [...(changed.get(folder.slice(0, -1)) ?? []), name]);
    }
    for (const [folder, names] of changed)
      if (this.#found.rows.get(joined(folder, '.git'))?.base && this.#found.rows.get(joined(folder, '.git'))?.now)
        await this.#examine(host, folder, names);
  }

  /** Whether the import leaves a path alone. `isGone` says that the host no longer has it. */
  leaves(path: string, isGone: boolean): boolean {
    const isState = (git: string): boolean =>
      isInside(path, git) && [STATE, IN_PROGRESS].some((each) => each.test(relativeTo(git, path)));
    // The session's commits and stashes may build on objects that the host has dropped.
    return this.#kept.some(isState) || (isGone && this.#used.some((git) => isInside(path, `${git}/objects`)));
  }

  async #examine(host: HostSide, folder: string, changed: string[]): Promise<void> {
    const [dotGit, git, place] = [joined(folder, '.git'), gitIn(this.#sandbox, folder), await host.place(folder)];
    const hasMoved = changed.some((name) => name !== 'index' && STATE.test(name));
    if (changed.some((name) => name !== 'index')) this.#used.push(dotGit);
    const verdict =
      place?.repository.layout &&
      (await this.#compare(git, folder, place.repository, place.path, hasMoved).catch((error: unknown) =>
        hasCode(error, 'io_error', 'too_large', 'not_in_image') ? undefined : Promise.reject(error),
      ));
    if (verdict?.hostHasAll && !changed.some((name) => HEADS.test(name))) {
      for (const name of changed.filter((each) => STATE.test(each))) this.yielding.add(joined(dotGit, name));
      if (hasMoved)
        this.notices.push(
          `The host has the session's commits, so ${folder || '.'} is now on the host's branch and last commit.`,
        );
      return;
    }
    this.#kept.push(dotGit);
    this.#used.push(dotGit);
    const head = await place?.repository.head();
    const earlier = this.#found.rows.get(joined(dotGit, IMPORT_HEAD))?.base;
    if (
      earlier &&
      head &&
      (await buffer(contentOf(this.#sandbox, earlier)).catch(ignore))?.toString().trim() === head.id
    )
      return;
    this.notices.push(
      `In ${folder || '.'}, the session's branch, commits and staged changes stay, so git takes any new commits of the host for uncommitted edits. Before you commit again, put your work on top of them: \`git add -A && git rebase --autostash --onto ${IMPORT_HEAD} ${verdict?.base ?? 'HEAD'}\`.`,
    );
  }

  /** `base` is the commit after which the work begins that the host lacks. */
  async #compare(
    git: RunGit,
    folder: string,
    repository: Repository,
    prefix: string,
    hasMoved: boolean,
  ): Promise<{ hostHasAll: boolean; base?: string }> {
    const isStaged = await hasOwnStaged(git, repository, prefix);
    if (!hasMoved) return { hostHasAll: !isStaged };
    const exclusions = await notImported(this.#sandbox, { ...this.#found, top: folder });
    const own = await ownCommits(git, exclusions);
    const taken = await takenByHost(repository, prefix, own);
    await this.#noteTaken(
      folder,
      repository,
      prefix,
      own.filter((commit) => taken.has(commit)),
    );
    const lacking = own.find((commit) => !taken.has(commit));
    const hostHasAll = own.length > 0 && !lacking && !isStaged && (await onOtherBranches(git, exclusions)) === 0;
    return { hostHasAll, base: lacking?.parents[0]?.slice(0, 12) };
  }

  async #noteTaken(folder: string, repository: Repository, prefix: string, commits: Commit[]): Promise<void> {
    for (const [name, id] of new Map(
      commits.flatMap(({ changes }) => changes.map((each) => [each.path, each.id] as const)),
    )) {
      const path = joined(folder, name);
      const { now } = this.#found.rows.get(path) ?? {};
      const bytes =
        now?.kind === 'f' && now.size <= 8 * MB ? await buffer(contentOf(this.#sandbox, now, path)) : undefined;
      const onHost = readHostFile(repository.share, `${repository.top}/${joined(prefix, name)}`, 8 * MB);
      if (bytes && repository.isBlob(id, bytes)) this.yielding.add(path);
      else if (onHost && repository.isBlob(id, onHost)) this.caughtUp.add(path);
    }
  }
}

/** Whether the session's index has a change that the host's has not. */
async function hasOwnStaged(git: RunGit, repository: Repository, prefix: string): Promise<boolean> {
  const fields = fieldsOf(await git(['diff-index', '--cached', '-z', '--ignore-submodules', 'HEAD', '--']));
  const theirs = new Map((await repository.index()).map(({ path, mode, id }) => [path, `${mode} ${id}`]));
  return fields.some((field, at) => {
    const [, mode, , id, status] = field.split(' ');
    return (
      at % 2 === 0 &&
      theirs.get(joined(prefix, fields[at + 1] ?? '')) !== (status === 'D' ? undefined : `${mode} ${id}`)
    );
  });
}
