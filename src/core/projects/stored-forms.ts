import { createHash } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { hasCode } from '../../base/errors.ts';
import { MB } from '../../base/text.ts';
import { contentOf } from '../../sandbox/baseline.ts';
import type { Row } from '../../sandbox/baseline.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import { LFS } from '../../shares/filters.ts';
import { blobId } from '../../shares/git.ts';
import { withLf } from '../../shares/line-ends.ts';
import { parentOf } from '../../shares/paths.ts';
import type { Repository } from '../../shares/repository.ts';
import type { Entry } from '../../shares/entry.ts';
import type { HostSide } from './host-side.ts';

// A copy has none of the host's filters, so git there can write what it stores in the place of the file itself.

export const STORED_FORM =
  "is now git's stored form of the file, such as an LFS pointer, which would replace the real content";

/** Those of Git LFS and git-annex, also with the marks of a conflict, or where the host has no git to ask. */
const POINTER =
  /^(<{7}.*\n)?(version https:\/\/(git-lfs|hawser)\.github\.com\/spec\/v1\r?\n|\/annex\/objects\/\S+\s*$)/;
const POINTER_BYTES = 1024;

/** Whether a change would put a stored form where the host has, or should have, the file itself. */
export async function bringsStoredForm(
  sandbox: Sandbox,
  host: HostSide,
  change: Row & { path: string; filter?: string },
): Promise<boolean> {
  const { path, base, now, filter } = change;
  if (!base && !filter) return false;
  const repository = filter && filter !== LFS ? (await host.place(parentOf(path), path))?.repository : undefined;
  const isStored = async (version: Entry | undefined, at?: string): Promise<boolean> => {
    if (version?.kind !== 'f' || version.size === 0) return false;
    const content = (): AsyncGenerator<Buffer> => contentOf(sandbox, version, at);
    if (version.size < POINTER_BYTES && POINTER.test((await buffer(content())).toString('latin1'))) return true;
    return !!repository && (await repository.holds(await idsOf(repository, version.size, content()))).size > 0;
  };
  const unlessGone = (error: unknown): Promise<never> | false =>
    hasCode(error, 'history_damaged') ? false : Promise.reject(error);
  return (await isStored(now, path)) && !(await isStored(base).catch(unlessGone));
}

/** What git would call the content, as it is and as it was before a checkout changed its line ends. */
async function idsOf(
  { settings: { hash } }: Repository,
  size: number,
  content: AsyncIterable<Buffer>,
): Promise<string[]> {
  if (size <= 8 * MB) return buffer(content).then((bytes) => [bytes, withLf(bytes)].map((each) => blobId(each, hash)));
  const whole = createHash(hash).update(`blob ${size}\0`);
  for await (const chunk of content) whole.update(chunk);
  return [whole.digest('hex')];
}
