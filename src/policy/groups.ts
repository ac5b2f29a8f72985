import type { PrincipalPolicy } from './schema.ts';

const STRICTEST_FIRST = ['ask', 'destructive', 'files'];

/** What several groups give together: each list joined, the larger limit, any role, and the stricter confirmation. */
export function joinGroups(groups: PrincipalPolicy[]): PrincipalPolicy {
  return groups.reduce((all, each) => join(all, each) as PrincipalPolicy, {});
}

function join(one: unknown, other: unknown): unknown {
  if (one === undefined || other === undefined) return one ?? other;
  if (Array.isArray(one)) return [...new Set(one.concat(other))];
  if (typeof one === 'number') return Math.max(one, other as number);
  if (typeof one === 'boolean') return one || other;
  if (typeof one === 'string') return STRICTEST_FIRST.find((each) => each === one || each === other);
  const [a, b] = [one, other] as [Record<string, unknown>, Record<string, unknown>];
  return Object.fromEntries(Object.keys({ ...a, ...b }).map((key) => [key, join(a[key], b[key])]));
}
