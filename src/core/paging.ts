import { PymcpError } from '../base/errors.ts';

export interface Page {
  limit: number;
  cursor?: string;
}

export function badCursor(): PymcpError {
  return new PymcpError(
    'invalid_argument',
    '`cursor` is not one that this tool gave.',
    'Pass a `next_cursor`, or leave it out.',
  );
}

/** A page in falling order of a key. The cursor is the last key, so entries that come or go meanwhile shift nothing. */
export function pageOf<T>(all: T[], keyOf: (item: T) => string, page: Page): { items: T[]; next_cursor?: string } {
  const after = page.cursor ? Buffer.from(page.cursor, 'base64url').toString() : undefined;
  if (after !== undefined && !/^\d{16}/.test(after)) throw badCursor();
  const keyed = all.map((item) => ({ item, key: keyOf(item) })).filter(({ key }) => after === undefined || key < after);
  const shown = keyed.sort((a, b) => (a.key < b.key ? 1 : -1)).slice(0, page.limit);
  const last = keyed.length > shown.length ? shown.at(-1) : undefined;
  return { items: shown.map(({ item }) => item), next_cursor: last && Buffer.from(last.key).toString('base64url') };
}

export function pageKey(number: number, name = ''): string {
  return String(Math.floor(number)).padStart(16, '0') + name;
}
