import { realpathSync, statSync } from 'node:fs';
import { basename, join, posix, resolve } from 'node:path';
import { PymcpError } from '../base/errors.ts';
import { formatBytes, printable } from '../base/text.ts';
import { entryComponents } from '../fs-guard/archive-names.ts';
import { extractArchive } from '../fs-guard/extract.ts';
import { packArchive } from '../fs-guard/repack.ts';
import { say } from '../setup/terminal.ts';
import { type Client, type ServerOptions, withClient } from './client.ts';
import { entriesOf } from './host-files.ts';
import { ProgressBar } from './progress-bar.ts';

interface Inside {
  session: string;
  path: string;
}

export async function main(source: string, destination: string, options: ServerOptions): Promise<undefined> {
  const [from, to] = [inside(source), inside(destination)];
  if (from && !to) await withClient(options, from.session, (client) => copyOut(client, from, destination));
  else if (to && !from) await withClient(options, to.session, (client) => copyIn(client, source, to));
  else
    throw new PymcpError(
      'invalid_argument',
      'Exactly one side must be SESSION:PATH.',
      'Write a local name that holds a colon as ./NAME.',
    );
}

function inside(text: string): Inside | undefined {
  const [, session, path = ''] = /^([A-Za-z0-9][\w.-]{0,63}):(.*)$/s.exec(text) ?? [];
  return session && !(process.platform === 'win32' && session.length === 1) ? { session, path } : undefined;
}

/** As with `cp`, a destination that is a folder gets the copy inside it, and `DIR/.` stands for what DIR holds. */
function meansContents(path: string): boolean {
  return /(^|[\\/])\.[\\/]?$|^$/.test(path);
}

async function copyIn(client: Client, source: string, { session, path }: Inside): Promise<void> {
  const entries = [...entriesOf(source, '.')];
  if (entries.length === 0) throw new PymcpError('not_a_file', `${source} is a pipe, socket or device.`);
  const bar = new ProgressBar(entries.reduce((sum, { header }) => sum + (header.size ?? 0), 0));
  let sent = 0;
  const archive = packArchive(entries)
    .pause()
    .on('data', (chunk: Buffer) => bar.show((sent += chunk.length)));
  const query = new URLSearchParams({ path, name: meansContents(source) ? '' : basename(resolve(source)) });
  const done = await client
    .json<Inside & { files: number; size: number; notices: string[] }>(
      'PUT',
      `api/sessions/${session}/archive?${query.toString()}`,
      archive,
    )
    .finally(() => bar.clear());
  for (const notice of done.notices) say(printable(notice));
  say(`copied ${done.files} file(s), ${formatBytes(done.size)}, to ${printable(`${done.session}:${done.path}`)}`);
}

async function copyOut(client: Client, { session, path }: Inside, destination: string): Promise<void> {
  const name = meansContents(path) ? '' : entryComponents(posix.basename(path)).join('');
  const isFolder = statSync(destination, { throwIfNoEntry: false })?.isDirectory();
  // The user's own link to a folder is followed. No other link is.
  const target = isFolder
    ? join(realpathSync(destination), name)
    : /[\\/]$/.test(destination)
      ? resolve(destination, name)
      : resolve(destination);
  const response = await client.open('GET', `api/sessions/${session}/archive?path=${encodeURIComponent(path)}`);
  const bar = new ProgressBar(Number(response.headers['pymcp-size']));
  const done = await extractArchive(response, {
    destination: () => target,
    onProgress: (bytes) => bar.show(bytes),
  }).finally(() => bar.clear());
  if (done.skipped.length > 0)
    say(`left out, as links that lead outside the copy: ${printable(done.skipped.join(', '))}`);
  say(`copied ${done.files} file(s), ${formatBytes(done.bytes)}, to ${target}`);
}
