import { PymcpError } from './errors.ts';

/** JSON that pymcp has stored with a `format`. */
export function parseStored<T>(text: string, newest: number, what: string): T {
  const stored = JSON.parse(text) as T & { format: number };
  if (stored.format <= newest) return stored;
  throw new PymcpError('unknown_format', `${what} has format ${stored.format}; this release reads ${newest}.`);
}
