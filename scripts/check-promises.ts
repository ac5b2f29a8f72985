// Fails unless .ci/run has a test for each promise of docs/security.md.
import { readPromises } from './promises.ts';
import { testFiles } from './suites.ts';

/** .ci/run takes the tag `smoke` of these suites, and all of `npm test`. */
const BY_TAG = ['slow', 'load', 'install', 'stack', 'kubernetes'];

function isRun(name: string, number: number): boolean {
  const { text = '', suite = '' } = testFiles.find(({ file }) => file === name) ?? {};
  const tags: string[] = text.match(/\btags: \[.*?\]/g) ?? [];
  return (
    suite === 'quick' ||
    (BY_TAG.includes(suite) && tags.some((list) => list.includes("'smoke'") && list.includes(`'promise-${number}'`)))
  );
}

const promises = readPromises();
const problems = promises.flatMap(({ number, files }) => {
  const missing = files.filter((name) => !testFiles.some(({ file }) => file === name));
  if (missing.length > 0) return `Promise ${number} names ${missing.join(', ')}, which is not in test/.`;
  if (files.some((file) => isRun(file, number))) return [];
  return `Promise ${number} names no test that .ci/run runs. Tag one with 'smoke' and 'promise-${number}'.`;
});
if (promises.length === 0) problems.push('docs/security.md has no table of promises.');
for (const problem of problems) console.error(problem);
process.exitCode = problems.length > 0 ? 1 : 0;
