import { encodingNamed, guessEncoding, SAMPLE_BYTES } from '../../base/encodings.ts';
import { PymcpError } from '../../base/errors.ts';
import { listed } from '../../base/text.ts';
import { ignore } from '../../base/waiting.ts';
import { WORKSPACE } from '../../fs-guard/path.ts';
import type { ReplyTo } from '../../sandbox/messages.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { badCursor, type Page } from '../paging.ts';
import { DOCUMENT_ENDINGS } from './documents.ts';

/** ripgrep knows the names of the web, which lack these. */
const WEB_NAMES: Record<string, string> = {
  big5hkscs: 'big5-hkscs',
  cp874: 'windows-874',
  cp932: 'shift_jis',
  cp936: 'gbk',
  cp949: 'euc-kr',
  cp950: 'big5',
  eucjp: 'euc-jp',
  euckr: 'euc-kr',
  koi8r: 'koi8-r',
  koi8u: 'koi8-u',
  maccyrillic: 'x-mac-cyrillic',
  macroman: 'macintosh',
  shiftjis: 'shift_jis',
  utf8bom: 'utf-8',
};

export interface SearchArguments extends Page {
  pattern?: string;
  glob?: string;
  path?: string;
  literal?: boolean;
  ignore_case?: boolean;
  context?: number;
  encoding?: string;
}

export async function searchFiles(
  call: Call,
  {
    pattern,
    glob,
    path,
    literal = false,
    ignore_case = false,
    context = 0,
    encoding,
    limit,
    cursor = '.0',
  }: SearchArguments,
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
  const reading = { encoding: encoding && webName(encodingNamed(encoding).name), endings: DOCUMENT_ENDINGS };
  const sandbox = await call.sandbox();
  const { matches, unread, documents, others, next } = await sandbox.request('search', { ...request, ...reading });
  if (documents.count > 0)
    call.notices.push(
      `Documents were not searched, so read them with read_file: ${listed(documents.paths, documents.count)}.`,
    );
  if (others.count > 0) {
    const guessed = await Promise.all(others.paths.slice(0, 3).map((each) => withGuess(call, each)));
    const named = [...guessed, ...others.paths.slice(3)];
    call.notices.push(
      `These are not plain ${encoding ?? 'UTF-8'}, so matches in them may be missed or garbled: ${listed(named, others.count)}. Search one by its \`path\`, with its \`encoding\`.`,
    );
  }
  if (unread > 0)
    call.notices.push(
      `${unread} file(s) or folder(s) were not searched, as their modes close them. import_files brings in those of a share.`,
    );
  return ok({ matches, next_cursor: next?.join('.') });
}

function webName(name: string): string {
  const bare = name.replace(/[^a-z\d]/g, '');
  return WEB_NAMES[bare] ?? (/^(latin|cp|iso8859)\d+$/.test(bare) ? bare : name);
}

async function withGuess(call: Call, path: string): Promise<string> {
  const read = async () =>
    (await call.sandbox()).request('read', { path: call.path(path), offset: 0, length: SAMPLE_BYTES });
  const start = await read().catch(ignore);
  const guess = start && guessEncoding(start.body);
  return guess ? `${path} (perhaps ${guess.name})` : path;
}
