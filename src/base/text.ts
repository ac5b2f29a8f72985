import { hash } from 'node:crypto';
import { stripVTControlCharacters } from 'node:util';

export const MB = 1 << 20;

export function sha256(content: string | Buffer): string {
  return hash('sha256', content);
}

export function formatSeconds(seconds: number): string {
  if (seconds < 120) return `${seconds} seconds`;
  return seconds > 3600 && seconds % 3600 === 0 ? `${seconds / 3600} hours` : `${Math.round(seconds / 60)} minutes`;
}

export function formatBytes(bytes: number): string {
  if (bytes < 1024) return `${bytes} bytes`;
  const power = Math.min(3, Math.floor(Math.log2(bytes) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['', 'KB', 'MB', 'GB'][power]}`;
}

/** What a terminal would be left showing: no escape codes, and only the last state of a redrawn line. */
export function asOnScreen(text: string): string {
  const plain = text.includes('\x1b') ? stripVTControlCharacters(text) : text;
  if (!plain.includes('\r')) return plain;
  return plain
    .split('\n')
    .map((line) => line.split('\r').findLast((state) => state !== '') ?? '')
    .join('\n');
}

/** For a terminal or a one-line log: no character of it can move the cursor or start a line. */
export function printable(text: string): string {
  // oxlint-disable-next-line no-control-regex
  return text.replace(/[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (char) => {
    return `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}

/** Python keeps a name's bytes that are not UTF-8 as lone surrogates. They become `%E9`, which paths take back. */
export function speltOut(text: string): string {
  if (text.isWellFormed()) return text;
  return text
    .replace(/[\udc80-\udcff]/gu, (char) => `%${(char.charCodeAt(0) - 0xdc00).toString(16).toUpperCase()}`)
    .toWellFormed();
}

export function shorten(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length - 1).toWellFormed()}…`;
}

export function printableLines(text: string): string {
  return text
    .split('\n')
    .map((line) => printable(line.replaceAll('\t', '    ')))
    .join('\n');
}

export const NAMED = 20;

export function listed(names: string[], total = names.length): string {
  const shown = names.slice(0, NAMED).map((name) => shorten(name, 200));
  return shown.join(', ') + (total > shown.length ? ` and ${total - shown.length} more` : '');
}

/** `*` matches any text. It never backtracks. */
export function matchesWildcard(pattern: string, text: string): boolean {
  const [first = '', ...middle] = pattern.split('*');
  const last = middle.pop();
  if (last === undefined) return text === first;
  let at = text.startsWith(first) ? first.length : Infinity;
  for (const part of middle)
    at = at <= text.length && text.includes(part, at) ? text.indexOf(part, at) + part.length : Infinity;
  return at <= text.length - last.length && text.endsWith(last);
}
