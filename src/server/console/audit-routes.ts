import type { ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { auditFolder } from '../../telemetry/audit.ts';
import { type Verdict, verifyTrails } from '../../telemetry/trail-check.ts';
import { type Filter, latestInTrail, searchTrail, type TrailEntry } from '../../telemetry/trail-search.ts';
import { DOWNLOAD_HEADERS } from '../http/file-routes.ts';
import type { Visitor } from './visitor.ts';

const PAGE = 100;
const COLUMNS = [
  'time',
  'seq',
  'event',
  'principal',
  'session',
  'tool',
  'outcome',
  'via',
  'address',
  'by',
  'approver',
  'path',
  'target',
];
/** What is shown of another's line. Any other field may tell of a session's contents. */
const NOT_CONTENTS = new Set([
  ...'format time seq prev hash oldest_file after_torn_line event outcome error ms repeats'.split(' '),
  ...'principal name owner via address forwarded_for by approver approver_name question'.split(' '),
  ...'session fork last_used retention_days tool dry_run job_id code_sha256 direction bytes replaces installed removed'.split(
    ' ',
  ),
  ...'target secret host method server mcp_tool arguments_sha256'.split(' '),
]);
const VERDICT_MS = 3000;

/** The trail, as far as a visitor may read it. */
export class AuditPages {
  readonly #folder: string;
  #verdicts: Promise<Verdict[]> | undefined;

  constructor(stateDir: string) {
    this.#folder = auditFolder(stateDir);
  }

  page(visitor: Visitor, query: URLSearchParams): Promise<object> {
    return latestInTrail(this.#folder, filterOf(visitor, query), PAGE, query.get('cursor') ?? '');
  }

  /** It reads the whole trail, so visitors share one reading. */
  verdicts(): Promise<Verdict[]> {
    this.#verdicts ??= verifyTrails(this.#folder).finally(() =>
      setTimeout(() => (this.#verdicts = undefined), VERDICT_MS).unref(),
    );
    return this.#verdicts;
  }

  async export(visitor: Visitor, query: URLSearchParams, response: ServerResponse): Promise<void> {
    const found = searchTrail(this.#folder, filterOf(visitor, query));
    async function* rows(): AsyncGenerator<string> {
      // Without the mark, Excel would not read it as UTF-8.
      yield `\ufeff${csvRow([...COLUMNS, 'details'])}`;
      for await (const { entry } of found) {
        const rest = Object.entries(entry).filter(([key]) => !COLUMNS.includes(key));
        yield csvRow([...COLUMNS.map((key) => entry[key]), Object.fromEntries(rest)]);
      }
    }
    const headers = {
      'content-type': 'text/csv; charset=utf-8',
      'content-disposition': 'attachment; filename="audit.csv"',
    };
    await pipeline(rows, response.writeHead(200, { ...DOWNLOAD_HEADERS, ...headers }));
  }
}

function filterOf({ principal, operator }: Visitor, query: URLSearchParams): Filter {
  const fields = Object.fromEntries(
    ['principal', 'session', 'event', 'outcome'].map((key) => [key, query.get(key) || undefined]),
  );
  const view = (entry: TrailEntry): TrailEntry | undefined => {
    if (entry.principal === principal) return entry;
    const shown = operator || entry.approver === principal || entry.owner === principal;
    return shown ? Object.fromEntries(Object.entries(entry).filter(([key]) => NOT_CONTENTS.has(key))) : undefined;
  };
  return { text: query.get('text') ?? '', since: query.get('since') ?? '', fields, view };
}

/** A cell that a spreadsheet would take for a formula or a number begins with an apostrophe. */
export function csvRow(cells: unknown[]): string {
  const cell = (value: unknown = ''): string => {
    const text = typeof value === 'string' ? value : JSON.stringify(value);
    const isActive =
      typeof value === 'string' && /^[\s\p{C}]*[=+\-@＝＋－＠]|^[\t\r\n]|^[\d.,/:e+-]+$(?<!\.\d+\.\d+)/iu.test(text);
    return `"${isActive ? "'" : ''}${text.replaceAll('"', '""')}"`;
  };
  return `${cells.map((value) => cell(value)).join(',')}\r\n`;
}
