import { listed } from '../base/text.ts';
import { ignore } from '../base/waiting.ts';
import { hasCredentialName } from './credentials.ts';
import type { Copy } from './repository.ts';
import type { GitFolder } from './git-folder.ts';
import { asInput, fieldsOf } from './git.ts';
import { chainOf } from './paths.ts';
import type { IndexEntry, Repository } from './repository.ts';

// `git add` and `git stash` put a file's content among the objects, though no commit has it.

/** The index, with these files as the last commit has them. Our own git gets that too. */
export async function indexWithout(repository: Repository, secrets: Set<string>): Promise<IndexEntry[]> {
  const index = await repository.index();
  if (secrets.size === 0) return index;
  const committed = await repository.committed();
  const staged = index.filter(({ path, id }) => secrets.has(path) && committed.get(path) !== id);
  const lines = staged.map(
    ({ mode, id, path }) => `${committed.has(path) ? `${mode} ${committed.get(path)}` : `0 ${id}`}\t${path}`,
  );
  if (lines.length > 0) await repository.git.run(['update-index', '-z', '--index-info'], asInput(lines));
  return index.flatMap((entry) => {
    const id = staged.includes(entry) ? committed.get(entry.path) : entry.id;
    return id ? { ...entry, id } : [];
  });
}

/** Takes their content out of a copy's objects, and with it the stashes if one has any. */
export async function dropUncommitted({ repository, secrets, notices }: Copy, made: GitFolder): Promise<void> {
  const committed = secrets.size > 0 ? await repository.committed() : undefined;
  const staged = (await repository.index()).filter(({ path, id }) => secrets.has(path) && committed?.get(path) !== id);
  const stashed = (await stashedFiles(repository)).filter(
    ({ path }) => secrets.has(path) || chainOf(path).some(hasCredentialName),
  );
  if (stashed.length > 0) {
    for (const name of ['refs/stash', 'logs/refs/stash']) made.drop(name);
    const packed = repository.read('packed-refs')?.toString('latin1');
    if (packed) made.write('packed-refs', Buffer.from(packed.replace(/^\w+ refs\/stash\n/m, ''), 'latin1'));
    notices.push(`The stashes stay behind, as they have ${listed([...new Set(stashed.map(({ path }) => path))])}.`);
  }
  if (staged.length + stashed.length === 0) return;
  const head = await repository.head();
  const history = head && (await repository.git.run(['rev-list', '--objects', '--missing=allow-any', head.id, '--']));
  const own = [...new Map([...staged, ...stashed].map(({ id, path }) => [id, path]))].filter(
    ([id]) => !history?.includes(id),
  );
  const held = await repository.holds(own.map(([id]) => id));
  const packed = own.filter(([id]) => !made.drop(`objects/${id.slice(0, 2)}/${id.slice(2)}`) && held.has(id));
  if (packed.length > 0)
    notices.push(
      `git has packed a version of ${listed(packed.map(([, path]) => path))} that was staged or stashed, so the copy's objects have that.`,
    );
}

/** A stash is a commit whose parents are HEAD, the index, and perhaps the untracked files. */
async function stashedFiles(repository: Repository): Promise<{ path: string; id: string }[]> {
  const found = [];
  for (const [, stash] of repository
    .read('logs/refs/stash')
    ?.toString()
    .matchAll(/^\w+ ([0-9a-f]+) /gm) ?? [])
    for (const sides of [[`${stash}^1`, `${stash}`], [`${stash}^2`], [`${stash}^3`]]) {
      const args = ['diff-tree', '-r', '-z', '--root', '--no-commit-id', '--diff-filter=d', ...sides, '--'];
      const fields = fieldsOf((await repository.git.run(args).catch(ignore)) ?? Buffer.alloc(0));
      for (let at = 0; at < fields.length; at += 2)
        found.push({ id: fields[at]?.split(' ')[3] ?? '', path: fields[at + 1] ?? '' });
    }
  return found;
}
