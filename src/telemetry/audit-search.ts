import { join } from 'node:path';
import { attempt } from '../base/errors.ts';
import { auditFiles, linesOf, linkOf, auditLogsIn } from './audit-files.ts';

export type AuditEntry = Record<string, unknown>;

export interface Filter {
  /** In any value, and in any letter case. Each word or "quoted phrase" has to be there. */
  text?: string;
  /** ISO 8601. A line of the first time is taken, and one of the second is not. */
  since?: string;
  until?: string;
  /** An id or a name: what they did or decided, and what others did to their sessions. */
  person?: string;
  /** Fields that must have just these values. A principal can be given by name too. */
  fields: Record<string, string | undefined>;
  /** What the reader may see of an entry, if anything. Only that is searched. */
  view?: (entry: AuditEntry) => AuditEntry | undefined;
  /** For a line that is no entry. It may give one to stand in its place. */
  onDamaged?: (at: string) => AuditEntry | void;
}

export interface Found {
  line: string;
  entry: AuditEntry;
  file: string;
  number: number;
  /** Whether the line fits its own hash. Undefined if it has none. */
  isWhole: () => boolean | undefined;
}

const PEOPLE = ['principal', 'owner', 'approver'];

/** Relative to the audit folder, oldest first. */
export function allAuditFiles(folder: string): string[] {
  return auditLogsIn(folder).flatMap((log) => auditFiles(join(folder, log)).map((name) => join(log, name)));
}

/** The audit log has `declined` where the console's button says "Deny". */
export function outcomeAsShown(outcome: unknown): unknown {
  return outcome === 'declined' ? 'denied' : outcome;
}

/** Oldest first. */
export async function* searchAuditLog(
  folder: string,
  filter: Filter,
  files = allAuditFiles(folder),
): AsyncGenerator<Found> {
  const [{ view, onDamaged }, isWanted] = [filter, testOf(filter)];
  for (const file of files) {
    let number = 0;
    for await (const lines of linesOf(join(folder, file)))
      for (const bytes of lines) {
        number++;
        if (bytes.length === 0) continue;
        const text = bytes.toString();
        const whole = parsed(text) ?? onDamaged?.(`${file}:${number}`);
        const entry = whole && view ? view(whole) : whole;
        if (!entry || !isWanted(entry)) continue;
        yield {
          line: entry === whole ? text : JSON.stringify(entry),
          entry,
          file,
          number,
          isWhole: () => linkOf(bytes)?.isWhole,
        };
      }
  }
}

/** Newest first, going on below the cursor of an earlier page. */
export async function latestInAuditLog(
  folder: string,
  filter: Filter,
  limit: number,
  cursor = '',
): Promise<{ found: Found[]; next_cursor?: string }> {
  const [, lastFile, below] = /^(.*):(\d+)$/.exec(cursor) ?? [];
  const files = allAuditFiles(folder);
  const page: Found[] = [];
  for (const file of files.slice(0, lastFile === undefined ? undefined : files.indexOf(lastFile) + 1).reverse()) {
    let latest: Found[] = [];
    for await (const found of searchAuditLog(folder, filter, [file])) {
      if (file === lastFile && found.number >= Number(below)) break;
      if (latest.push(found) > 4 * limit) latest = latest.slice(-limit - 1);
    }
    if (page.push(...latest.reverse()) > limit) break;
  }
  const last = page.length > limit ? page[limit - 1] : undefined;
  return { found: page.slice(0, limit), next_cursor: last && `${last.file}:${last.number}` };
}

function testOf({ text = '', since, until, person, fields }: Filter): (entry: AuditEntry) => boolean {
  const is = (entry: AuditEntry, key: string, who: string): boolean =>
    entry[key] === who || entry[`${key}_name`]?.toString().toLowerCase() === who.toLowerCase();
  // Quotes that stand inside a word, as in open("a"), are text to look for.
  const terms = [...text.toLowerCase().matchAll(/"([^"]+)"(?!\S)|\S+/g)].map(([word, phrase]) => phrase ?? word);
  const wanted = Object.entries(fields).flatMap(([key, value]) => (value ? { key, value } : []));
  return (entry) => {
    const time = String(entry.time);
    if ((since && time < since) || (until && time >= until)) return false;
    if (person && !PEOPLE.some((key) => is(entry, key, person))) return false;
    const fits = ({ key, value }: { key: string; value: string }): boolean =>
      key === 'outcome' ? outcomeAsShown(entry.outcome) === outcomeAsShown(value.toLowerCase()) : is(entry, key, value);
    if (!wanted.every(fits)) return false;
    // As it is stored too, so that a piece of a line such as "tool":"undo" is found.
    const searched =
      terms.length > 0
        ? [JSON.stringify(entry), ...Object.values(entry).flat().map(String)].join('\n').toLowerCase()
        : '';
    return terms.every((term) => searched.includes(term));
  };
}

function parsed(line: string): AuditEntry | undefined {
  return attempt(() => ({ ...(JSON.parse(line) as object) }));
}
