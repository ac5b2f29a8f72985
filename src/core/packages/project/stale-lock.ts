import { normalName } from '../../../policy/package-rules.ts';
import { admits } from '../python-version.ts';
import type { Requirement } from '../requirement.ts';

/**
 * The declared requirements that a lock file does not meet: those that it `lacks`, and those that it has at an `other`
 * version. `pins` are its lines. One with a marker may be meant for another machine, and is passed over.
 */
export function unmetByLock(declared: Requirement[], pins: string[]): { lacks: string[]; other: string[] } {
  const versions = new Map<string, string[]>();
  for (const [, name = '', version] of pins.map((line) => /^([\w.-]+)(?:==([^\s;]+))?/.exec(line) ?? []))
    versions.set(normalName(name), [...(versions.get(normalName(name)) ?? []), version ?? '']);
  const unmet = { lacks: [] as string[], other: [] as string[] };
  for (const each of declared) {
    if (each.kind !== 'named' || each.line.includes(';')) continue;
    const [locked, range] = [versions.get(each.name), each.line.replace(/^[\w.-]+\s*(\[.*?\])?|[\s()]/g, '')];
    if (!locked) unmet.lacks.push(each.text);
    else if (!locked.some((version) => version === '' || admits([range], version))) unmet.other.push(each.text);
  }
  return unmet;
}
