// Fails if a link in the docs leads to no file or heading, or if the manual's index lacks a page.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const manual = readdirSync('docs').filter((name) => name.endsWith('.md'));
const read = (page: string): string => readFileSync(page, 'utf8').replace(/```.*?```/gs, '');
const anchorsOf = (page: string): string[] =>
  (read(page).match(/(?<=^#+ ).*/gm) ?? []).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

const problems = manual
  .filter((name) => name !== 'README.md' && !read('docs/README.md').includes(`](${name})`))
  .map((name) => `docs/README.md does not list ${name}.`);
for (const page of ['README.md', 'CHANGELOG.md', 'SECURITY.md', ...manual.map((name) => `docs/${name}`)])
  for (const [link, file, anchor] of read(page).matchAll(/\]\(([^#:)]*)(?:#([^)]+))?\)/g)) {
    const target = file ? join(dirname(page), file) : page;
    if (!existsSync(target) || (anchor && !anchorsOf(target).includes(anchor)))
      problems.push(`${page}: ${link.slice(1)} leads nowhere.`);
  }
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
