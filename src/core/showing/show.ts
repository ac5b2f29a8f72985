import { PymcpError } from '../../base/errors.ts';
import { listed, shorten } from '../../base/text.ts';
import { shownPath } from '../../fs-guard/path.ts';
import type { Session } from '../../sessions/session.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { type StoredCall, storedCalls } from '../timeline/stored.ts';

export interface Shown {
  shown: string;
  files: string[];
  execution?: string;
}

const PAGE = 50;

/** Says what the card is to draw. The card reads that itself, so none of it reaches the model again. */
export async function show(
  call: Call,
  { paths }: { paths?: string[] },
  { settings }: Uses<'settings'>,
): Promise<Outcome<Shown>> {
  const files = paths?.map((path) => call.path(path));
  const session = await call.session();
  if (files) {
    const sandbox = await session.sandbox();
    // This fails for what is no file.
    for (const path of files) await sandbox.request('read', { path, offset: 0, length: 0 });
    return ok({ shown: `The user sees ${listed(files.map(shownPath))}.`, files: files.map(shownPath) });
  }
  const { ref, code, story, output } = await lastExecution(session);
  const { images = [], outputs = [] } = story;
  // A drawing has a picture of itself, and a script is nothing to look at.
  const others = outputs
    .map(({ path }) => path)
    .filter((path) => !path.endsWith('.js') && !(images[0] && path.endsWith('.svg')));
  const text = output.stdout || output.result;
  const parts = [
    text && 'its output and tables',
    images.length > 0 && `${images.length} picture(s)`,
    others.length > 0 && `${others.length} chart(s) or page(s)`,
  ].filter(Boolean);
  const which = `the last execution (${shorten(code.trim().replace(/\s+/g, ' '), 60)})`;
  if (!settings.sessions.keep_variables)
    call.notices.push(
      'This server keeps no output, so a card has no text or table of it. Save a table as CSV, and name that.',
    );
  if (parts.length === 0) throw new PymcpError('nothing_to_show', `There is no output, table or picture of ${which}.`);
  const shown = `The user sees, of ${which}: ${parts.join(', ')}.`;
  return ok({ shown, files: [...images, ...others], execution: text ? ref : undefined });
}

/** Dry runs leave nothing to show, and what was undone is no result. */
async function lastExecution(session: Session): Promise<StoredCall> {
  for (let before: number | undefined; ; ) {
    const rows = await storedCalls(session, { before, limit: PAGE });
    const found = rows.find(({ code, story, undone }) => code && !story.dry_run && !undone);
    if (found?.status === 'running')
      throw new PymcpError('session_busy', 'The last execution is still running, so there is nothing to show yet.');
    if (found) return found;
    if (rows.length < PAGE) throw new PymcpError('nothing_to_show', 'No code has run in this session.');
    before = rows.at(-1)?.rowid;
  }
}
