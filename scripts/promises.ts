import { readFileSync } from 'node:fs';

/** The rows of the table in docs/security.md, each with its test files. */
export function readPromises(): { number: number; files: string[] }[] {
  const page = readFileSync(new URL('../docs/security.md', import.meta.url), 'utf8');
  return [...page.matchAll(/^\| (\d+) \|.*\|(.*)\|$/gm)].map(([, number, tests = '']) => ({
    number: Number(number),
    files: tests.match(/[\w/-]+\.test\.ts/g) ?? [],
  }));
}
