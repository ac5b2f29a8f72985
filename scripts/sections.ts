import { readFileSync } from 'node:fs';
import { packagePath } from '../src/base/package.ts';

/** The text before, between and after the marks `<!-- NAME -->` and `<!-- /NAME -->`. */
function partsOf(page: string, name: string): [string, string, string] {
  const marks = new RegExp(`^([^]*?<!-- ${name} -->\\n)([^]*?)(<!-- /${name} -->[^]*)$`);
  const [, before, section = '', after] = marks.exec(readFileSync(packagePath(page), 'utf8')) ?? [];
  if (!before || !after) throw new Error(`${page} has no section ${name}.`);
  return [before, section, after];
}

export function sectionOf(page: string, name: string): string {
  return partsOf(page, name)[1];
}

/** The page, with new text in that section. */
export function withSection(page: string, name: string, text: string): string {
  const [before, , after] = partsOf(page, name);
  return `${before}${text}\n${after}`;
}
