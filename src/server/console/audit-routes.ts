import { statSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { PymcpError } from '../../base/errors.ts';
import { auditFolder } from '../../telemetry/audit-files.ts';
import type { Names } from '../../telemetry/names.ts';
import { describeVerdict, type Verdict, verifyAuditLogs } from '../../telemetry/audit-check.ts';
import {
  type Filter,
  type Found,
  allAuditFiles,
  latestInAuditLog,
  outcomeAsShown,
  searchAuditLog,
  type AuditEntry,
} from '../../telemetry/audit-search.ts';
import { DOWNLOAD_HEADERS } from '../http/file-routes.ts';
import type { Visitor } from './visitor.ts';

const PAGE = 100;
const COLUMNS = [
  ...'time seq event principal session tool outcome via address by approver path target'.split(' '),
  ...'principal_name approver_name dry_run verified'.split(' '),
];
/** What is shown of another's line. Any other field may tell of a session's contents. */
const NOT_CONTENTS = new Set([
  ...'format time seq prev hash oldest_file after_torn_line event outcome error ms repeats'.split(' '),
  ...'principal principal_name name owner owner_name via address forwarded_for by approver approver_name question'.split(
    ' ',
  ),
  ...'session fork last_used retention_days tool dry_run job_id code_sha256 direction bytes replaces installed removed'.split(
    ' ',
  ),
  ...'target secret host method server mcp_tool arguments_sha256 deleted_count'.split(' '),
]);

/** The audit log, as far as a visitor may read it. */
export class AuditPages {
  readonly #folder: string;
  readonly #names: Names;
  #checked: { stamp: string; verdicts: Promise<Verdict[]> } | undefined;

  constructor(stateDir: string, names: Names) {
    [this.#folder, this.#names] = [auditFolder(stateDir), names];
  }

  /** The verdicts are reached after the rows were read, and so cover them. */
  async page(visitor: Visitor, query: URLSearchParams): Promise<object> {
    const { found, next_cursor } = await latestInAuditLog(
      this.#folder,
      this.#filterOf(visitor, query),
      PAGE,
      query.get('cursor') ?? '',
    );
    const verdicts = await this.#verdicts();
    return { entries: found.map((each) => marked(each, verdicts)), next_cursor, verdicts };
  }

  /** It has the lines that there were when it began, and each row has the verdict on its audit log. */
  async export(visitor: Visitor, query: URLSearchParams, response: ServerResponse): Promise<void> {
    const [found, verdicts] = [searchAuditLog(this.#folder, this.#filterOf(visitor, query)), await this.#verdicts()];
    async function* rows(): AsyncGenerator<string> {
      // Without the mark, Excel would not read it as UTF-8.
      yield `\ufeff${csvRow([...COLUMNS, 'verdict', 'details'])}`;
      for await (const each of found) {
        const [entry, verdict] = [marked(each, verdicts), verdictOn(each, verdicts)];
        if (!verdict || (!verdict.problem && Number(entry.seq) > (verdict.head?.seq ?? 0) && each.isWhole())) continue;
        const rest = Object.fromEntries(Object.entries(entry).filter(([key]) => !COLUMNS.includes(key)));
        yield csvRow([
          ...COLUMNS.map((key) => (key === 'dry_run' ? entry[key] === true : entry[key])),
          describeVerdict(verdict),
          rest,
        ]);
      }
    }
    const headers = {
      'content-type': 'text/csv; charset=utf-8',
      'content-disposition': 'attachment; filename="audit.csv"',
    };
    await pipeline(rows, response.writeHead(200, { ...DOWNLOAD_HEADERS, ...headers }));
  }

  /** It reads the whole audit log, so one reading serves until a file changes. Nobody can set a file's change time back. */
  #verdicts(): Promise<Verdict[]> {
    const stamps = allAuditFiles(this.#folder).map((file) => {
      const found = statSync(join(this.#folder, file), { bigint: true, throwIfNoEntry: false });
      return `${file} ${found?.size} ${found?.ctimeNs}`;
    });
    if (this.#checked?.stamp !== stamps.join())
      this.#checked = { stamp: stamps.join(), verdicts: verifyAuditLogs(this.#folder) };
    return this.#checked.verdicts;
  }

  #filterOf({ principal, operator, auditor, byToken }: Visitor, query: URLSearchParams): Filter {
    const given = (key: string): string | undefined => query.get(key)?.trim() || undefined;
    const view = (stored: AuditEntry): AuditEntry | undefined => {
      const entry = { ...this.#names.in(stored), ...stored, outcome: outcomeAsShown(stored.outcome) };
      if (auditor || stored.principal === principal || (stored.approver === principal && !byToken)) return entry;
      const shown = operator || stored.approver === principal || stored.owner === principal;
      return shown ? Object.fromEntries(Object.entries(entry).filter(([key]) => NOT_CONTENTS.has(key))) : undefined;
    };
    return {
      text: given('text'),
      person: given('person'),
      since: timeOf(given('since')),
      until: timeOf(given('until')),
      fields: Object.fromEntries(['principal', 'session', 'event', 'outcome'].map((key) => [key, given(key)])),
      view,
      onDamaged: (at) => ({ event: 'damaged line', outcome: 'unreadable', target: at }),
    };
  }
}

function timeOf(text: string | undefined): string | undefined {
  if (text && Number.isNaN(Date.parse(text)))
    throw new PymcpError('invalid_argument', `"${text}" is no time in ISO 8601.`);
  return text && new Date(text).toISOString();
}

function verdictOn({ file }: Found, verdicts: Verdict[]): Verdict | undefined {
  return verdicts.find(({ log }) => (log || '.') === dirname(file));
}

/** Past the first break, a line may be genuine, but nothing vouches for it. */
function marked(found: Found, verdicts: Verdict[]): AuditEntry {
  const [, file, number] = /^(.*?):(\d+): /.exec(verdictOn(found, verdicts)?.problem ?? '') ?? [];
  const past = file === undefined ? -1 : found.file.localeCompare(file) || found.number - Number(number);
  const isWhole = found.isWhole();
  const verified =
    past === 0 || isWhole === false ? 'failed' : past > 0 ? 'after a break' : isWhole ? 'yes' : 'unchained';
  return { ...found.entry, verified };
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
