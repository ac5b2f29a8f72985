import { randomUUID } from 'node:crypto';

// JSON whose integers stay whole past 2^53, as bigints. Node 20's own parser cannot give a number's digits, so on the
// way through it such an integer is a string with a mark that no caller can know.

const MARK = `integer-${randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, 'g');
/** Python refuses to read a longer one. */
const MAX_DIGITS = 4300;

export function parseExact(text: string): unknown {
  const marked = markIntegers(text);
  return marked === text ? JSON.parse(text) : JSON.parse(marked, (_, value: unknown) => unmarked(value));
}

export function stringifyExact(value: unknown, indent?: number): string {
  return unmarkIntegers(JSON.stringify(value, (_, item: unknown) => marked(item), indent));
}

/** The same text, with each large integer as a marked string. */
export function markIntegers(text: string): string {
  if (!/(?<![\w.])\d{16}/.test(text)) return text;
  let inString = false;
  return text.replace(/\\.|"|(?<![\w.+-])-?[1-9]\d{15,}(?![\d.eE])/g, (token) => {
    if (token === '"') inString = !inString;
    if (inString || token.length < 16 || Number.isSafeInteger(Number(token))) return token;
    if (token.length > MAX_DIGITS) throw new SyntaxError(`An integer has more than ${MAX_DIGITS} digits.`);
    return `"${MARK}${token}"`;
  });
}

export function unmarkIntegers(text: string): string {
  return text.replace(MARKED, '$1');
}

export function marked(value: unknown): unknown {
  return typeof value === 'bigint' ? `${MARK}${value}` : value;
}

export function unmarked(value: unknown): unknown {
  return typeof value === 'string' && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value;
}

/** A copy of JSON data, with each value that is no list or object changed. */
export function mapLeaves<T>(value: T, change: (leaf: unknown) => unknown): T {
  if (Array.isArray(value)) return value.map((item: unknown) => mapLeaves(item, change)) as T;
  if (typeof value !== 'object' || value === null) return change(value) as T;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapLeaves(item, change)])) as T;
}
