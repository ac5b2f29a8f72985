import { buffer } from 'node:stream/consumers';
import { PymcpError } from '../../base/errors.ts';
import { ignore } from '../../base/waiting.ts';
import type { GuardedPath } from '../../fs-guard/path.ts';
import { ask } from '../../sandbox/asking.ts';
import { type Comparison, contentOf } from '../../sandbox/baseline.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import { IMPORT_HEAD } from '../../shares/git-copy.ts';
import { IMPORTER } from '../../shares/git-subfolder.ts';
import { fieldsOf } from '../../shares/git.ts';
import { isInside, joined, relativeTo } from '../../shares/paths.ts';
import type { Repository } from '../../shares/repository.ts';

/** git, on either side. */
export type RunGit = (args: string[], input?: string) => Promise<Buffer>;

export interface Commit {
  id: string;
  parents: string[];
  /** Its author's time and address, which `git am` keeps. */
  authored: string;
  message: string;
  /** What each path has afterwards. The mode of a deleted one is all zeros. */
  changes: { path: string; mode: string; id: string }[];
}

const MAX_COMMITS = 500;
const SEARCHED_ON_HOST = 5000;
const REFS = new RegExp(`^(HEAD|${IMPORT_HEAD}|packed-refs|refs/.*)$`, 's');

/** Use only its plumbing, which heeds no setting that names a program but this one. */
export function gitIn(sandbox: Sandbox, folder: string): RunGit {
  const [path, inert] = [
    `/workspace/${folder}` as GuardedPath,
    ['--git-dir=.git', '--no-replace-objects', '-c', 'core.fsmonitor='],
  ];
  const failure = (said: string): PymcpError =>
    new PymcpError('io_error', `git in the session failed: ${said}`, 'Check that `git log` works there.');
  return (args, input = '') => ask(sandbox, { program: 'git', path, args: [...inert, ...args], input }, failure);
}

/** For `git rev-list --stdin`: leaves out what the host's branches and tags had when the copy was made. */
export async function notImported(sandbox: Sandbox, { top, rows }: Comparison): Promise<string> {
  const [git, ids] = [joined(top, '.git'), new Set<string>()];
  for (const [path, { base }] of rows) {
    if (base?.kind !== 'f' || !isInside(path, git) || !REFS.test(relativeTo(git, path))) continue;
    const text = await buffer(contentOf(sandbox, base)).catch(ignore);
    for (const [id] of text?.toString().matchAll(/^[0-9a-f]{40,64}/gm) ?? []) ids.add(id);
  }
  return [...ids].map((id) => `^${id}\n`).join('');
}

/** Those that lead to HEAD and were made in the session, oldest first. */
export async function ownCommits(git: RunGit, exclusions: string): Promise<Commit[]> {
  const format = [
    '--encoding=UTF-8',
    '--format=%x00%H%x00%P%x00%at %ae%x00%ce%x00%B%x00',
    `--max-count=${MAX_COMMITS + 1}`,
  ];
  const listing = await git(
    ['rev-list', '--ignore-missing', '--topo-order', ...format, '--stdin', 'HEAD', '--'],
    exclusions,
  );
  const [fields, commits] = [fieldsOf(listing), [] as Commit[]];
  if (fields.length > MAX_COMMITS * 6)
    throw new PymcpError('too_large', `The session has over ${MAX_COMMITS} commits there.`, 'Squash some of them.');
  for (let at = 0; at < fields.length; at += 6) {
    const [, id = '', parents = '', authored = '', committer, message = ''] = fields.slice(at, at + 6);
    if (committer === IMPORTER || !/^\w+$/.test(id)) continue;
    commits.unshift({ id, parents: parents.match(/\w+/g) ?? [], authored, message, changes: await changesOf(git, id) });
  }
  return commits;
}

/** How many of the session's commits do not lead to HEAD. */
export async function onOtherBranches(git: RunGit, exclusions: string): Promise<number> {
  return Number(
    await git(['rev-list', '--ignore-missing', '--count', '--branches', '--stdin', '^HEAD', '--'], exclusions),
  );
}

/** Those that the host's branch has, under whatever id `git am` gave them. `prefix` is the copy's path there. */
export async function takenByHost(repository: Repository, prefix: string, commits: Commit[]): Promise<Set<Commit>> {
  const [head, taken] = [await repository.head(), new Set<Commit>()];
  if (!head) return taken;
  const git: RunGit = (args) => repository.git.run(args);
  const listing = await git(['rev-list', `--max-count=${SEARCHED_ON_HOST}`, '--format=%H %at %ae', head.id, '--']);
  const lines = listing.toString().split('\n');
  for (const commit of commits)
    for (const line of lines.filter((each) => each.slice(head.id.length + 1) === commit.authored)) {
      const theirs = await changesOf(git, line.slice(0, head.id.length), prefix).catch(ignore);
      if (JSON.stringify(theirs) === JSON.stringify(commit.changes)) taken.add(commit);
    }
  return taken;
}

async function changesOf(git: RunGit, commit: string, prefix = ''): Promise<Commit['changes']> {
  const within = prefix ? [`--relative=${prefix}/`] : [];
  const fields = fieldsOf(await git(['diff-tree', '-r', '-z', '--root', '--no-commit-id', ...within, commit, '--']));
  return fields.flatMap((field, at) => {
    const [, mode = '', , id = ''] = field.split(' ');
    return at % 2 === 0 ? { path: fields[at + 1] ?? '', mode, id } : [];
  });
}
