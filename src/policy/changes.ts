import { isDeepStrictEqual } from 'node:util';
import type { Policy } from './schema.ts';

export interface Change {
  /** With dots, as `network.allow_hosts`. */
  key: string;
  /** The key, and what became of its value. */
  said: string;
}

/** Their values can hold a credential. */
const PRIVATE =
  /^(mcp_servers\.[^.]+\.(command|env|url|headers)|approvals\.webhook|network\.proxy|packages\.index_url)/;

export function changesBetween(before: Policy, after: Policy): Change[] {
  const [old, now] = [new Map(leavesOf(before)), new Map(leavesOf(after))];
  return [...new Set([...old.keys(), ...now.keys()])]
    .filter((key) => !isDeepStrictEqual(old.get(key), now.get(key)))
    .map((key) => ({ key, said: `${key}: ${PRIVATE.test(key) ? 'changed' : describe(old.get(key), now.get(key))}` }));
}

function leavesOf(section: object, prefix = ''): [string, unknown][] {
  return Object.entries(section).flatMap(([key, value]: [string, unknown]) =>
    typeof value === 'object' && value !== null && !Array.isArray(value)
      ? leavesOf(value, `${prefix}${key}.`)
      : [[prefix + key, value]],
  );
}

function describe(old: unknown, now: unknown): string {
  if (!Array.isArray(old) || !Array.isArray(now))
    return `from ${JSON.stringify(old) ?? 'unset'} to ${JSON.stringify(now) ?? 'unset'}`;
  const only = (verb: string, one: unknown[], other: unknown[]): string[] => {
    const items = one.filter((each) => !other.includes(each));
    return items.length > 0 ? [`${verb} ${items.join(', ')}`] : [];
  };
  return [...only('added', now, old), ...only('removed', old, now)].join('; ') || 'reordered';
}
