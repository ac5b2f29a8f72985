import { join } from 'node:path';
import { auditFiles, linesOf, trailsIn } from './trail-files.ts';

export type TrailEntry = Record<string, unknown>;

export interface Filter {
  text?: string;
  /** ISO 8601. */
  since?: string;
  /** Fields that must have just these values. */
  fields: Record<string, string | undefined>;
  /** What the reader may see of an entry, if anything. Only that is searched. */
  view?: (entry: TrailEntry) => TrailEntry | undefined;
  onDamaged?: (at: string) => void;
}

export interface Found {
  line: string;
  entry: TrailEntry;
  file: string;
  number: number;
}

/** Relative to the audit folder, oldest first. */
export function filesOfTrails(folder: string): string[] {
  return trailsIn(folder).flatMap((trail) => auditFiles(join(folder, trail)).map((name) => join(trail, name)));
}

/** Oldest first. */
export async function* searchTrail(
  folder: string,
  filter: Filter,
  files = filesOfTrails(folder),
): AsyncGenerator<Found> {
  const { text = '', since = '', view, onDamaged } = filter;
  const fields = Object.entries(filter.fields).filter(([, value]) => value !== undefined);
  for (const file of files) {
    let number = 0;
    for await (const lines of linesOf(join(folder, file)))
      for (const bytes of lines) {
        number++;
        if (bytes.length === 0 || !bytes.includes(text)) continue;
        const whole = parsed(bytes.toString());
        if (!whole) onDamaged?.(`${file}:${number}`);
        const entry = whole && view ? view(whole) : whole;
        if (!entry || String(entry.time) < since || !fields.every(([key, value]) => entry[key] === value)) continue;
        const line = entry === whole ? bytes.toString() : JSON.stringify(entry);
        if (line.includes(text)) yield { line, entry, file, number };
      }
  }
}

/** Newest first, going on below the cursor of an earlier page. */
export async function latestInTrail(
  folder: string,
  filter: Filter,
  limit: number,
  cursor = '',
): Promise<{ entries: TrailEntry[]; next_cursor?: string }> {
  const [, lastFile, below] = /^(.*):(\d+)$/.exec(cursor) ?? [];
  const files = filesOfTrails(folder);
  const page: Found[] = [];
  for (const file of files.slice(0, lastFile === undefined ? undefined : files.indexOf(lastFile) + 1).reverse()) {
    let latest: Found[] = [];
    for await (const found of searchTrail(folder, filter, [file])) {
      if (file === lastFile && found.number >= Number(below)) break;
      if (latest.push(found) > 4 * limit) latest = latest.slice(-limit - 1);
    }
    if (page.push(...latest.reverse()) > limit) break;
  }
  const last = page.length > limit ? page[limit - 1] : undefined;
  return {
    entries: page.slice(0, limit).map(({ entry }) => entry),
    next_cursor: last && `${last.file}:${last.number}`,
  };
}

function parsed(line: string): TrailEntry | undefined {
  try {
    return { ...(JSON.parse(line) as object) };
  } catch {
    return undefined;
  }
}
