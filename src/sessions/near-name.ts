import { diffChars } from 'diff';

const GENERATED = /^session-[0-9a-f]{10}$/;

/** The name that was probably meant. `run-1` and `run-2` are two names on purpose. */
export function nearName(typed: string, names: string[]): string | undefined {
  const unnumbered = (name: string): string => name.replace(/[-_.]?\d+$/, '');
  const edits = (name: string): number => {
    if (GENERATED.test(name) && typed.length >= 6 && typed !== 'session' && name.includes(typed)) return 1;
    if (!GENERATED.test(name) && unnumbered(name) === unnumbered(typed)) return Infinity;
    // A wrong letter, or two that are swapped, count as two: one taken out and one put in.
    const maxEditLength = name.length < 5 ? 0 : name.length < 12 ? 2 : 4;
    const changes = diffChars(name.toLowerCase(), typed.toLowerCase(), { maxEditLength });
    return changes?.reduce((sum, { added, removed, count }) => sum + (added || removed ? count : 0), 0) ?? Infinity;
  };
  const [nearest] = names.map((name) => ({ name, edits: edits(name) })).sort((a, b) => a.edits - b.edits || 0);
  return nearest && nearest.edits < Infinity ? nearest.name : undefined;
}
