import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { dirname, join, posix, relative } from 'node:path';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { hasCode, PymcpError } from '../base/errors.ts';
import { printable, printableLines } from '../base/text.ts';
import { ignore } from '../base/waiting.ts';
import { checkedEntries } from '../fs-guard/repack.ts';
import { say } from '../setup/terminal.ts';
import { unescapePart } from '../telemetry/secrets.ts';
import { type Client, type ServerOptions, withClient } from './client.ts';
import { type Inside, requireInside } from './session-path.ts';

export async function main(place: string, options: ServerOptions & { commits?: boolean }): Promise<undefined> {
  const { session, path } = requireInside(place);
  const query = `path=${encodeURIComponent(path)}${options.commits ? '&commits' : ''}`;
  process.stdout.on('error', () => process.exit(0));
  await withClient(options, session, async (client) => {
    const patch = await client.open('GET', `api/sessions/${session}/diff?${query}`);
    const { isTTY } = process.stdout;
    if (patch.headers['pymcp-needs-lfs'] && !isTTY) await storeInLfs(client, { session, path });
    // On a terminal, what the session wrote must not be able to hide a part of itself.
    if (isTTY) process.stdout.write(printableLines((await text(patch)).replaceAll('\r\n', '\n')));
    else
      for await (const chunk of patch) if (!process.stdout.write(chunk as Buffer)) await once(process.stdout, 'drain');
    for (const notice of unescapePart(String(patch.headers['pymcp-notices'])).split('\0'))
      if (notice) say(printable(notice));
    const below = !patch.headers['pymcp-rooted'] && !isTTY && pathInRepository();
    if (below)
      say(printable(`in this folder, git apply passes over the patch unless it is given --directory=${below}`));
  });
}

/** A commit has only the pointer. git-lfs files each content under its own hash, so none can take another's place. */
async function storeInLfs(client: Client, { session, path }: Inside): Promise<void> {
  const folder = encodeURIComponent(posix.join(path, '.git/lfs/objects'));
  const archive = await client
    .open('GET', `api/sessions/${session}/archive?path=${folder}`)
    .catch((error: unknown) => (hasCode(error, 'not_found') ? undefined : Promise.reject(error)));
  if (!archive) return;
  for await (const { header, content = [] } of checkedEntries(archive)) {
    if (header.type !== 'file') continue;
    const git = spawn('git', ['lfs', 'clean'], { stdio: ['pipe', 'ignore', 'ignore'] });
    const [ended] = await Promise.all([once(git, 'close').catch(ignore), pipeline(content, git.stdin).catch(ignore)]);
    if (ended?.[0] !== 0 || pathInRepository() === undefined)
      throw new PymcpError(
        'invalid_argument',
        'The commits have new files of Git LFS, which could not be stored here.',
        'Run the command in the repository, with git-lfs installed.',
      );
  }
  say("the session's files of Git LFS are now in this repository's store");
}

function pathInRepository(folder = process.cwd()): string | undefined {
  if (existsSync(join(folder, '.git'))) return relative(folder, process.cwd());
  return dirname(folder) === folder ? undefined : pathInRepository(dirname(folder));
}
