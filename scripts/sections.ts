import { readFileSync } from 'node:fs';
import { packagePath } from '../src/base/package.ts';

/** The page, with new text between its marks `<!-- NAME -->` and `<!-- /NAME -->`. */
export function withSection(page: string, name: string, text: string): string {
  const marks = new RegExp(`(<!-- ${name} -->\\n)[^]*?(<!-- /${name} -->)`);
  const present = readFileSync(packagePath(page), 'utf8');
  if (!marks.test(present)) throw new Error(`${page} has no section ${name}.`);
  return present.replace(marks, (_, open, close) => `${open}${text}\n${close}`);
}
