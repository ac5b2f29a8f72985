import { PymcpError } from '../../base/errors.ts';
import { WORKSPACE } from '../../fs-guard/path.ts';
import type { ReplyTo } from '../../sandbox/messages.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { badCursor, type Page } from '../paging.ts';

export interface SearchArguments extends Page {
  pattern?: string;
  glob?: string;
  path?: string;
  literal?: boolean;
  ignore_case?: boolean;
  context?: number;
}

export async function searchFiles(
  call: Call,
  { pattern, glob, path, literal = false, ignore_case = false, context = 0, limit, cursor = '.0' }: SearchArguments,
): Promise<Outcome<{ matches: ReplyTo<'search'>['matches']; next_cursor?: string }>> {
  const [, after, line] = /^((?:[0-9a-f]{2})*)\.(\d{1,15})$/.exec(cursor) ?? [];
  if (after === undefined) throw badCursor();
  if (/[\n\0]/.test(`${pattern}${glob}`) || !`${pattern}${glob}`.isWellFormed())
    throw new PymcpError(
      'invalid_argument',
      'A search goes line by line, so `pattern` and `glob` can hold no line break or NUL.',
    );
  const roots = (path === undefined ? [WORKSPACE, ...call.caller.profile.roots.shares] : [path]).map((each) =>
    call.path(each),
  );
  const request = { roots, pattern, glob, literal, ignore_case, context, limit, after, after_line: Number(line) };
  const { matches, unread, next } = await (await call.sandbox()).request('search', request);
  if (unread > 0)
    call.notices.push(
      `${unread} file(s) or folder(s) were not searched, as their modes close them. import_files brings in those of a share.`,
    );
  return ok({ matches, next_cursor: next?.join('.') });
}
