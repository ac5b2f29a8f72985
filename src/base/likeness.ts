/** For each line of a text, how many characters it takes up in all. */
export function linesOf(text: string): Map<string, number> {
  const lines = new Map<string, number>();
  for (const line of text === '' ? [] : text.split('\n')) lines.set(line, (lines.get(line) ?? 0) + line.length + 1);
  return lines;
}

/** The part of the longer text that the other has too, from 0 to 1. */
export function likeness(one: Map<string, number>, other: Map<string, number>): number {
  const sizeOf = (lines: Map<string, number>): number => [...lines.values()].reduce((sum, size) => sum + size, 0);
  let common = 0;
  for (const [line, size] of one) common += Math.min(size, other.get(line) ?? 0);
  return common / Math.max(sizeOf(one), sizeOf(other), 1);
}
