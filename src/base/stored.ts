import { PymcpError } from './errors.ts';

export const DAY_MS = 86_400_000;
export const DEFAULT_RETENTION_DAYS = 30;

/** What was stored without a retention of its own is not cut short by the setting of whichever server finds it. */
export function retentionOf(stored: { retention_days?: number } | undefined, ownDays: number): number {
  return stored?.retention_days ?? Math.max(ownDays, DEFAULT_RETENTION_DAYS);
}

/** JSON that pymcp has stored with a `format`. */
export function parseStored<T>(text: string, newest: number, what: string): T {
  const stored = JSON.parse(text) as T & { format: number };
  if (stored.format <= newest) return stored;
  throw new PymcpError('unknown_format', `${what} has format ${stored.format}; this release reads ${newest}.`);
}
