import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { badCursor, type Page } from '../paging.ts';

export interface DirectoryEntry {
  path: string;
  type: 'file' | 'directory' | 'link' | 'other';
  size: number;
  modified: string;
  count?: number;
}

const LATEST_MS = 8.64e15;

export async function listDirectory(
  call: Call,
  { path, recursive = false, limit, cursor = '' }: Page & { path?: string; recursive?: boolean },
): Promise<Outcome<{ entries: DirectoryEntry[]; next_cursor?: string }>> {
  const folder = call.path(path || '.');
  if (cursor.length % 2 !== 0 || /[^0-9a-f]/.test(cursor)) throw badCursor();
  const { entries, next } = await (await call.sandbox()).request('list_folder', {
    path: folder,
    recursive,
    limit,
    after: cursor,
  });
  const { shares } = call.caller.profile.roots;
  if (!path && !cursor && shares.length > 0)
    call.notices.push(`Shared with you, read-only: ${shares.join(', ')}. import_files makes a copy to work on.`);
  const iso = (seconds: number): string =>
    new Date(Math.max(-LATEST_MS, Math.min(LATEST_MS, seconds * 1000))).toISOString();
  return ok({ entries: entries.map((entry) => ({ ...entry, modified: iso(entry.modified) })), next_cursor: next });
}
