// Fails unless .ci/run has a test for each promise of docs/security.md.
import { existsSync, readFileSync } from 'node:fs';
import { packagePath } from '../src/base/package.ts';
import { readPromises } from './promises.ts';

/** The folders that `npm test` runs whole, and those of which .ci/run takes the tag `smoke`. */
const WHOLE = /^(unit|guest|behaviour|server|http)\/[^/]+$/;
const BY_TAG = /^(slow|guest\/slow|behaviour\/slow|load|install|stack|kubernetes)\/[^/]+$/;

function isRun(file: string, number: number): boolean {
  const tags = readFileSync(packagePath(`test/${file}`), 'utf8').match(/\btags: \[.*?\]/g) ?? [];
  return (
    WHOLE.test(file) ||
    (BY_TAG.test(file) && tags.some((list) => list.includes("'smoke'") && list.includes(`'promise-${number}'`)))
  );
}

const promises = readPromises();
const problems = promises.flatMap(({ number, files }) => {
  const missing = files.filter((file) => !existsSync(packagePath(`test/${file}`)));
  if (missing.length > 0) return `Promise ${number} names ${missing.join(', ')}, which is not in test/.`;
  if (files.some((file) => isRun(file, number))) return [];
  return `Promise ${number} names no test that .ci/run runs. Tag one with 'smoke' and 'promise-${number}'.`;
});
if (promises.length === 0) problems.push('docs/security.md has no table of promises.');
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
