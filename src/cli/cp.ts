import { createHash } from 'node:crypto';
import { createReadStream, lstatSync, readlinkSync, realpathSync, statSync } from 'node:fs';
import { basename, join, posix, resolve } from 'node:path';
import type { Readable } from 'node:stream';
import { PymcpError } from '../base/errors.ts';
import { formatBytes, printable } from '../base/text.ts';
import { entryComponents } from '../fs-guard/archive-names.ts';
import { extractArchive } from '../fs-guard/extract.ts';
import { checkedEntries, packArchive } from '../fs-guard/repack.ts';
import { say } from '../setup/terminal.ts';
import { type Client, type ServerOptions, withClient } from './client.ts';
import { entriesOf } from './host-files.ts';
import { ProgressBar } from './progress-bar.ts';
import { type Inside, inside } from './session-path.ts';

export async function main(
  source: string,
  destination: string,
  options: ServerOptions & { dryRun?: boolean },
): Promise<undefined> {
  const [from, to] = [inside(source), inside(destination)];
  if (from && !to)
    await withClient(options, from.session, (client) => copyOut(client, from, destination, options.dryRun));
  else if (to && !from) await withClient(options, to.session, (client) => copyIn(client, source, to, options.dryRun));
  else
    throw new PymcpError(
      'invalid_argument',
      'Exactly one side must be SESSION:PATH.',
      'Write a local name that holds a colon as ./NAME.',
    );
}

/** As with `cp`, a destination that is a folder gets the copy inside it, and `DIR/.` stands for what DIR holds. */
function meansContents(path: string): boolean {
  return /(^|[\\/])\.[\\/]?$|^$/.test(path);
}

async function copyIn(client: Client, source: string, { session, path }: Inside, dryRun?: boolean): Promise<void> {
  const entries = [...entriesOf(source, '.')];
  if (entries.length === 0) throw new PymcpError('not_a_file', `${source} is a pipe, socket or device.`);
  const query = new URLSearchParams({ path, name: meansContents(source) ? '' : basename(resolve(source)) });
  if (dryRun) {
    const names = packArchive(entries.map(({ header }) => ({ header: { ...header, size: 0 } })));
    return report(await client.json('PUT', `api/sessions/${session}/archive?${query.toString()}&dry_run`, names));
  }
  const [bar, total] = [new ProgressBar(), entries.reduce((sum, { header }) => sum + (header.size ?? 0), 0)];
  let sent = 0;
  const archive = packArchive(entries)
    .pause()
    .on('data', (chunk: Buffer) => bar.show((sent += chunk.length), total));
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

async function copyOut(
  client: Client,
  { session, path }: Inside,
  destination: string,
  dryRun?: boolean,
): Promise<void> {
  const name = meansContents(path) ? '' : entryComponents(posix.basename(path)).join('');
  const isFolder = statSync(destination, { throwIfNoEntry: false })?.isDirectory();
  // The user's own link to a folder is followed. No other link is.
  const target = isFolder
    ? join(realpathSync(destination), name)
    : /[\\/]$/.test(destination)
      ? resolve(destination, name)
      : resolve(destination);
  const response = await client.open('GET', `api/sessions/${session}/archive?path=${encodeURIComponent(path)}`);
  if (dryRun) return report(await compareWith(target, response));
  const bar = new ProgressBar();
  const done = await extractArchive(response, {
    destination: () => target,
    onProgress: (bytes) => bar.show(bytes, Number(response.headers['pymcp-size'])),
  }).finally(() => bar.clear());
  if (done.skipped.length > 0)
    say(`left out, as links that lead outside the copy: ${printable(done.skipped.join(', '))}`);
  say(`copied ${done.files} file(s), ${formatBytes(done.bytes)}, to ${target}`);
  if (done.replaced > 0)
    say(`${done.replaced} of them replaced a file. \`pymcp apply\` writes only what a session has changed.`);
}

interface Prediction {
  created: string[];
  modified: string[];
}

/** Files that would stay the same are left out. */
async function compareWith(target: string, archive: Readable): Promise<Prediction> {
  const found: Prediction = { created: [], modified: [] };
  for await (const { header, content = [] } of checkedEntries(archive)) {
    if (header.type === 'directory') continue;
    const path = join(target, header.name);
    const there = lstatSync(path, { throwIfNoEntry: false });
    const isSame = there?.isSymbolicLink()
      ? readlinkSync(path) === header.linkname
      : there?.isFile() && (await digestOf(content)) === (await digestOf(createReadStream(path)));
    if (!isSame) found[there ? 'modified' : 'created'].push(path);
  }
  return found;
}

async function digestOf(content: AsyncIterable<Buffer> | Buffer[]): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of content) hash.update(chunk);
  return hash.digest('hex');
}

function report({ created, modified }: Prediction): void {
  for (const path of created) process.stdout.write(`create  ${printable(path)}\n`);
  for (const path of modified) process.stdout.write(`replace ${printable(path)}\n`);
  say(`dry run: it would create ${created.length} file(s) and replace ${modified.length}. Nothing was changed.`);
}
