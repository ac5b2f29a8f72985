import { posix } from 'node:path';
import { PymcpError } from '../../base/errors.ts';
import type { Call } from '../../core/call.ts';
import { type SearchArguments, searchFiles } from '../../core/files/search-files.ts';
import { ok, type Outcome } from '../../core/outcome.ts';
import { WORKSPACE } from '../../fs-guard/path.ts';

// The two searches of Open WebUI's file browser. They find files, and no folders.

const MAX_FOUND = 1000;

type Match = { path: string; line?: number; text?: string };

/** For `@` in a message. */
export async function findByName(call: Call, query: URLSearchParams): Promise<Outcome<object>> {
  const found = query.get('type') === 'directory' ? [] : await named(call, query);
  return ok({ results: found.slice(0, Number(query.get('limit')) || 20).map(entryOf) });
}

/** By name or by content. */
export async function findMatches(call: Call, query: URLSearchParams): Promise<Outcome<object>> {
  const [pattern, path] = [query.get('query') ?? '', query.get('path') || WORKSPACE];
  const names = await named(call, query);
  const matches = await findAll(call, { pattern, path, literal: true });
  const results = [...new Set([...names, ...matches.map((each) => each.path)])].map((file) => ({
    ...entryOf(file),
    relative_path: posix.relative(call.path(path), entryOf(file).path),
    name_match: names.includes(file),
    content_matches: matches
      .filter((each) => each.path === file)
      .map(({ line, text = '' }) => ({ line, text, column: text.toLowerCase().indexOf(pattern.toLowerCase()) + 1 })),
  }));
  return ok({ results, next_offset: null });
}

async function named(call: Call, query: URLSearchParams): Promise<string[]> {
  const escaped = (query.get('query') ?? '').replace(/[^\p{L}\p{N}/]/gu, '\\$&');
  const found = await findAll(call, { glob: `*${escaped}*`, path: query.get('path') || WORKSPACE });
  return found.map(({ path }) => path);
}

/** The answer has no way to say that it is only a part. */
async function findAll(call: Call, wanted: Omit<SearchArguments, 'limit'>): Promise<Match[]> {
  const { matches = [], next_cursor } = await searchFiles(call, { ...wanted, ignore_case: true, limit: MAX_FOUND });
  if (next_cursor)
    throw new PymcpError('too_large', `There are over ${MAX_FOUND} matches.`, 'Search for a longer text.');
  return matches;
}

function entryOf(path: string): { path: string; name: string; type: 'file' } {
  return { path: posix.resolve(WORKSPACE, path), name: posix.basename(path), type: 'file' };
}
