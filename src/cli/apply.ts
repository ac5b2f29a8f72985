import { printable } from '../base/text.ts';
import type { ApplyFields } from '../core/projects/apply-changes.ts';
import { say } from '../setup/terminal.ts';
import { type ServerOptions, withClient } from './client.ts';
import { requireInside } from './session-path.ts';

export async function main(
  place: string,
  options: ServerOptions & { revert?: boolean; dryRun?: boolean },
): Promise<undefined> {
  const { session, path } = requireInside(place);
  const query = `path=${encodeURIComponent(path)}${options.revert ? '&revert' : ''}${options.dryRun ? '&dry_run' : ''}`;
  const {
    changes,
    skipped = [],
    notices = [],
    preview,
  } = await withClient(options, session, (client) =>
    client.json<ApplyFields & { notices?: string[] }>('POST', `api/sessions/${session}/apply?${query}`),
  );
  for (const kind of ['created', 'modified', 'deleted'] as const) {
    const more = changes.counts[kind] - changes[kind].length;
    for (const name of [...changes[kind], ...(more > 0 ? [`and ${more} more`] : [])])
      process.stdout.write(`${kind.padEnd(9)}${printable(name)}\n`);
  }
  for (const { path, reason } of skipped) say(`left out ${printable(path)}: ${reason}`);
  for (const notice of preview ? [`dry run: ${preview}`] : notices) say(printable(notice));
}
