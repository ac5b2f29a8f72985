import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { PymcpError } from '../../base/errors.ts';
import { listed, shorten } from '../../base/text.ts';
import { shownPath } from '../../fs-guard/path.ts';
import { compare } from '../../sandbox/baseline.ts';
import { LFS } from '../../shares/filters.ts';
import { joined } from '../../shares/paths.ts';
import { readHostFile, type Repository } from '../../shares/repository.ts';
import { mayRunUnasked } from '../../shares/runs-unasked.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { type Commit, gitIn, notImported, onOtherBranches, ownCommits, type RunGit, takenByHost } from './commits.ts';
import { findOrigin } from './destination.ts';
import type { DiffArguments } from './diff-changes.ts';
import { HostSide } from './host-side.ts';

const SUBMODULE = '160000';

/** The commits that a session has made in an import, and that the host lacks, as a mailbox for `git am`. */
export async function diffCommits(call: Call, args: DiffArguments, { settings }: Uses<'settings'>): Promise<Outcome> {
  const path = call.path(args.path);
  const sandbox = await (await call.session({ mustExist: true })).sandbox();
  const found = await compare(sandbox, path);
  if (found.root === null || !found.rows.get(joined(found.top, '.git'))?.now)
    throw new PymcpError(
      'not_imported',
      `${shownPath(path)} is not the top of a git repository that was imported or uploaded.`,
      `Name the folder that has \`.git\`${found.inner.length > 0 ? `, such as ${listed(found.inner)}` : ''}.`,
    );
  using host = await HostSide.open(sandbox, found, findOrigin(call, found, settings.stateDir), settings.stateDir);
  const place = await host.place(found.top);
  const { repository, path: prefix = '' } = place?.repository.layout ? place : {};
  const [git, exclusions] = [gitIn(sandbox, found.top), await notImported(sandbox, found)];
  const own = await ownCommits(git, exclusions);
  const taken = repository ? await takenByHost(repository, prefix, own) : new Set<Commit>();
  const lacking = own.filter((commit) => !taken.has(commit));
  requireLinear(lacking, prefix);
  const commits = lacking.filter(({ changes }) => changes.length > 0);
  const needsLfs = repository ? await checkFilters(git, repository, prefix, commits) : true;
  const notices = [
    ...noticesOn(lacking),
    commits.length === 0 &&
      `There is no commit that the host lacks. \`pymcp diff\` shows edits that are not committed.`,
    taken.size > 0 && `The host has ${taken.size} of the session's commits already, so those are left out.`,
    await otherBranches(git, exclusions),
    repository && (await editedOnHost(repository, prefix, commits)),
    repository && !prefix && commits.length > 0 && (await otherBase(repository, own)),
  ].filter((notice) => typeof notice === 'string');
  const mails: Buffer[] = [];
  for (const commit of commits) mails.push(await mailOf(git, commit, prefix));
  await pipeline(mails, args.open({ notices, isRooted: true, needsLfs }));
  return ok({});
}

function requireLinear(commits: Commit[], prefix: string): void {
  const merge = commits.find(({ parents }) => parents.length > 1);
  if (merge)
    throw new PymcpError(
      'invalid_argument',
      `${titleOf(merge)} is a merge, which \`git am\` cannot take.`,
      'Have the session rebase its branch, or bring the files with `pymcp apply`.',
    );
  if (prefix && commits.some(({ parents }) => parents.length === 0))
    throw new PymcpError(
      'invalid_argument',
      "The session has replaced the commit that stands for the host's history.",
      'Have it run `git reset --soft IMPORT_HEAD` and commit again.',
    );
}

/** Refuses a commit whose content the host's filter should have stored. Says whether the host lacks content of Git LFS. */
async function checkFilters(git: RunGit, repository: Repository, prefix: string, commits: Commit[]): Promise<boolean> {
  const written = commits.flatMap(({ changes }) => changes.filter(({ mode }) => mode.startsWith('100')));
  const filters = await repository.attribute(
    'filter',
    written.map(({ path }) => joined(prefix, path)),
  );
  const filtered = written.filter(({ path }) => filters.has(joined(prefix, path)));
  const known = await repository.holds(filtered.map(({ id }) => id));
  let needsLfs = false;
  for (const { path, id } of filtered.filter((each) => !known.has(each.id))) {
    const filter = filters.get(joined(prefix, path));
    const content = filter === LFS ? (await git(['cat-file', 'blob', id])).toString('latin1', 0, 1024) : undefined;
    const [, oid] = /^version .*\noid sha256:([0-9a-f]{64})\n/.exec(content ?? '') ?? [];
    if (!oid && content !== '')
      throw new PymcpError(
        'invalid_argument',
        `A commit has ${path} as it is, but the host stores that through the git filter \`${filter}\`, which the session lacks.`,
        'Bring the files with `pymcp apply`, and commit them on the host.',
      );
    const store = join(repository.layout?.commonDir ?? '', 'lfs', 'objects');
    needsLfs ||= !!oid && !existsSync(join(store, oid.slice(0, 2), oid.slice(2, 4), oid));
  }
  return needsLfs;
}

function noticesOn(commits: Commit[]): string[] {
  const titles = (wanted: (commit: Commit) => boolean): string[] => commits.filter(wanted).map(titleOf);
  const written = commits.flatMap(({ changes }) => changes.filter(({ mode }) => Number(mode) !== 0));
  const paths = (wanted: (change: Commit['changes'][number]) => boolean): string[] => [
    ...new Set(written.filter(wanted).map(({ path }) => path)),
  ];
  const said: [items: string[], words: string][] = [
    [paths(({ path }) => mayRunUnasked(path)), 'Read these first, as the host may run them unasked'],
    [
      paths(({ mode }) => mode === SUBMODULE),
      'These are submodules, whose own commits need a `pymcp diff --commits` of their own. They get new ids by that, so afterwards `git add` and commit each of these on the host',
    ],
    [titles(({ changes }) => changes.length === 0), 'These commits change nothing, and are left out'],
    [titles(({ message }) => /^(\[|re:)/i.test(message)), 'Use `git am --keep`, or these lose their first word'],
    [
      titles(({ message }) => /\n(---( |\n)|diff -|Index: )|^.*\n\n(From|Date|Subject):/i.test(message)),
      '`git am` takes a part of these messages for something else, and drops it',
    ],
  ];
  return said.filter(([items]) => items.length > 0).map(([items, words]) => `${words}: ${listed(items)}.`);
}

async function otherBranches(git: RunGit, exclusions: string): Promise<string | false> {
  const count = await onOtherBranches(git, exclusions);
  return (
    count > 0 && `${count} commit(s) on the session's other branches are left out. Have it check one out to get those.`
  );
}

async function editedOnHost(repository: Repository, prefix: string, commits: Commit[]): Promise<string | false> {
  const paths = [...new Set(commits.flatMap(({ changes }) => changes.map(({ path }) => joined(prefix, path))))];
  const [filtered, edited] = [await repository.attribute('filter', paths), [] as string[]];
  for (const path of paths.filter((each) => !filtered.has(each))) {
    const bytes = readHostFile(repository.share, join(repository.top, path));
    if (bytes && !(await repository.isCommitted(path, bytes))) edited.push(path);
  }
  return (
    edited.length > 0 &&
    `\`git am\` stops at files that are not committed on the host: ${listed(edited)}. If it has, run \`git am --abort\`, and \`git stash -u\` before you try again. Edits that the import took along may be in these commits.`
  );
}

/** As after a change of branch on either side, or an amended commit of the host's. */
async function otherBase(repository: Repository, [first]: Commit[]): Promise<string | false> {
  const [base, head] = [first?.parents[0], await repository.head()];
  if (!base || !head) return false;
  return repository.git.run(['merge-base', '--is-ancestor', base, head.id]).then(
    () => false,
    () => `These build on the commit ${base.slice(0, 12)}, which the host's present branch does not have.`,
  );
}

async function mailOf(git: RunGit, { id }: Commit, prefix: string): Promise<Buffer> {
  // git would not put the prefix on the lines that name a rename.
  const paths = prefix ? [`--src-prefix=a/${prefix}/`, `--dst-prefix=b/${prefix}/`] : ['--find-renames'];
  const form = ['--pretty=email', '--encoding=UTF-8', '--root', '--stat', '--patch', '--binary', ...paths];
  const mail = (await git(['diff-tree', ...form, id, '--'])).toString('latin1');
  const [head, body] = [mail.slice(0, mail.indexOf('\n\n')), mail.slice(mail.indexOf('\n\n') + 2)];
  if (!/\r|^From /m.test(body)) return Buffer.from(`${mail}\n`, 'latin1');
  // `git am` would drop the carriage returns of plain text, and begin a new mail at that word.
  const others = head.replace(/\n(MIME-Version|Content-[\w-]+):.*/g, '');
  const kind = 'MIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\nContent-Transfer-Encoding: base64';
  const encoded = Buffer.from(body, 'latin1')
    .toString('base64')
    .replace(/.{1,76}/g, '$&\n');
  return Buffer.from(`${others}\n${kind}\n\n${encoded}\n`, 'latin1');
}

function titleOf({ message }: Commit): string {
  return JSON.stringify(shorten(message.split('\n', 1)[0] ?? '', 60));
}
