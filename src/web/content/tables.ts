import Papa from 'papaparse';
import { counted } from '../format.ts';

export interface Table {
  head: string[];
  /** One that is undefined stands for rows that are left out. */
  rows: (string[] | undefined)[];
  /** How large it is, and what of it is not shown. */
  note: string;
  isWhole: boolean;
}

/** As src/guest/worker/values.py writes a DataFrame. A long output has a line in its middle that says what was cut. */
const FRAME = /^(\|.*\|)\n(?:\|-)+\|\n((?:\|.*\n|\[… \d+ \w+ cut …\]\n.*\n)+)\[(\d+) rows x (\d+) columns\]$\n?/gm;
const CUT = /^\[… \d+ \w+ cut …\]$/;
const CSV_ROWS = 1000;

/** An execution's output, in its order. */
export function withTables(text: string): (string | Table)[] {
  const parts: (string | Table)[] = [];
  let at = 0;
  for (const found of text.matchAll(FRAME)) {
    const [whole, head = '', body = '', rows, columns] = found;
    const table = frameOf(cellsOf(head), body.trimEnd().split('\n'), Number(rows), Number(columns));
    if (!table) continue;
    parts.push(text.slice(at, found.index), table);
    at = found.index + whole.length;
  }
  return [...parts, text.slice(at)].filter((part) => part !== '');
}

function cellsOf(line: string): string[] {
  return line
    .split(/(?<!\\)\|/)
    .slice(1, -1)
    .map((cell) => cell.replaceAll('\\|', '|'));
}

/** Nothing, if its cells cannot be told apart. */
function frameOf(head: string[], lines: string[], height: number, width: number): Table | undefined {
  // The lines beside a cut may have lost a part of a number.
  const whole = lines.filter((_, at) => !CUT.test(lines[at - 1] ?? '') && !CUT.test(lines[at + 1] ?? ''));
  const rows = whole.map((line) => (CUT.test(line) || /^(\|…)+\|$/.test(line) ? undefined : cellsOf(line)));
  if (rows.some((row) => row && row.length !== head.length)) return undefined;
  const shown = rows.filter(Boolean).length;
  const size = `${counted(height, 'row')} and ${counted(width, 'column')}`;
  return {
    head,
    rows,
    note: shown < height ? `${size}, of which ${shown} rows are shown.` : `${size}.`,
    isWhole: shown >= height,
  };
}

/** Its values stay the text that they are. With `isCut`, the text is only the file's beginning. */
export function csvTable(text: string, isCut: boolean): Table | undefined {
  // Excel's way to name the separator.
  const [first = '', named] = /^"?sep=(.)"?\r?\n/i.exec(text) ?? [];
  // The parser's own guess takes no notice of quotes.
  const afterQuotes = /^"(?:[^"]|"")*"([,;\t|])/.exec(text.slice(0, 10_000))?.[1];
  const options = {
    delimiter: named ?? afterQuotes ?? '',
    delimitersToGuess: [',', ';', '\t', '|'],
    skipEmptyLines: true,
  };
  const { data, errors } = Papa.parse<string[]>(text.slice(first.length), options);
  const [head, ...all] = isCut ? data.slice(0, -1) : data;
  if (!head || errors.some(({ type, row }) => type === 'Quotes' && !(isCut && row === data.length - 1)))
    return undefined;
  const [rows, isWhole] = [all.slice(0, CSV_ROWS), !isCut && all.length <= CSV_ROWS];
  const width = Math.max(head.length, ...rows.map(({ length }) => length));
  const padded = (row: string[]): string[] => Array.from({ length: width }, (_, at) => row[at] ?? '');
  const note = isWhole ? `${counted(rows.length, 'row')}.` : `These are the first ${counted(rows.length, 'row')}.`;
  return width * rows.length > 200_000 ? undefined : { head: padded(head), rows: rows.map(padded), note, isWhole };
}

const MISSING = /^(|nan|nat|none|null|<na>|n\/a|…)$/i;
const byText = new Intl.Collator(undefined, { numeric: true }).compare;
const numberOf = (text: string): number => Number(text.replace(/^(-?)inf$/, '$1Infinity'));

export function isNumeric({ rows }: Table, column: number): boolean {
  return rows.every((row) => MISSING.test(row?.[column] ?? '') || !Number.isNaN(numberOf(row?.[column] ?? '')));
}

/** Missing values come last either way. */
export function sorted(table: Table, column: number, direction: 1 | -1): string[][] {
  const [rows, numeric] = [table.rows.filter((row) => row !== undefined), isNumeric(table, column)];
  // A column that has only numbers with a decimal comma, as much of Europe writes them.
  const hasCommas = rows.every((row) => MISSING.test(row[column] ?? '') || /^-?\d+(,\d+)?$/.test(row[column] ?? ''));
  const valueOf = (text: string): number => numberOf(hasCommas ? text.replace(',', '.') : text);
  return rows.toSorted((one, other) => {
    const [a, b] = [one[column] ?? '', other[column] ?? ''];
    const order = ((numeric || hasCommas) && valueOf(a) - valueOf(b)) || byText(a, b);
    return Number(MISSING.test(a)) - Number(MISSING.test(b)) || direction * order;
  });
}
