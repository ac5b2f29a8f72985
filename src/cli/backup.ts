import type { BackupContext } from '../backup/context.ts';
import { createBackup } from '../backup/create.ts';
import { restoreBackup, type RestoreOptions } from '../backup/restore.ts';
import { PymcpError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { loadSettings } from '../policy/settings.ts';
import { say } from '../setup/terminal.ts';
import { clientFor } from './client.ts';
import { withCore } from './local.ts';
import { ProgressBar } from './progress-bar.ts';

export async function backup(file: string): Promise<number> {
  if (file === '-' && process.stdout.isTTY)
    throw new PymcpError(
      'invalid_argument',
      'A backup is binary, so it is not written to a terminal.',
      'Send it to a file. With `docker compose exec`, add -T.',
    );
  return run((context) => createBackup(context, file === '-' ? process.stdout : file));
}

export function restore(file: string, options: RestoreOptions): Promise<number> {
  return run((context) => restoreBackup(context, file === '-' ? process.stdin : file, options));
}

/** `work` says whether it did everything. */
async function run(work: (context: BackupContext) => Promise<boolean>): Promise<number> {
  // Exiting, unlike dying of the signal, removes the partial files.
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
  const bar = new ProgressBar();
  const isWhole = await withCore(await loadSettings(process.env), (core) =>
    work({
      core,
      serverOf: (owner, session) => clientFor(core, owner, session),
      progress: (bytes, total) => bar.show(bytes, total),
      say: (line) => (bar.clear(), say(printable(line))),
    }),
  ).finally(() => bar.clear());
  return isWhole ? 0 : 1;
}
