import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { text } from 'node:stream/consumers';
import { printable, printableLines } from '../base/text.ts';
import { say } from '../setup/terminal.ts';
import { unescapePart } from '../telemetry/secrets.ts';
import { type ServerOptions, withClient } from './client.ts';
import { requireInside } from './session-path.ts';

export async function main(place: string, options: ServerOptions): Promise<undefined> {
  const { session, path } = requireInside(place);
  process.stdout.on('error', () => process.exit(0));
  await withClient(options, session, async (client) => {
    const patch = await client.open('GET', `api/sessions/${session}/diff?path=${encodeURIComponent(path)}`);
    // On a terminal, what the session wrote must not be able to hide a part of itself.
    if (process.stdout.isTTY) process.stdout.write(printableLines((await text(patch)).replaceAll('\r\n', '\n')));
    else
      for await (const chunk of patch) if (!process.stdout.write(chunk as Buffer)) await once(process.stdout, 'drain');
    for (const notice of unescapePart(String(patch.headers['pymcp-notices'])).split('\0'))
      if (notice) say(printable(notice));
  });
  const below = pathInRepository();
  if (below && !process.stdout.isTTY)
    say(printable(`in this folder, git apply passes over the patch unless it is given --directory=${below}`));
}

function pathInRepository(folder = process.cwd()): string | undefined {
  if (existsSync(join(folder, '.git'))) return relative(folder, process.cwd());
  return dirname(folder) === folder ? undefined : pathInRepository(dirname(folder));
}
