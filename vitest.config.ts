import { defineConfig } from 'vitest/config';
import { readPromises } from './scripts/promises.ts';
import { TAGGED_SUITES, testFiles } from './scripts/suites.ts';

// In these, each test goes on from where the one before has ended.
const STORIES = ['stack', 'keycloak', 'open-webui', 'machine', 'kubernetes'];

const project = (name: string, timeout: number, files = testFiles.filter(({ suite }) => suite === name)) => ({
  test: {
    name,
    include: files.map(({ file }) => `test/${file}`),
    // Loading the clients anew takes each of the many quick files over a second.
    isolate: name !== 'quick',
    setupFiles: ['test/support/each-file.ts', ...(STORIES.includes(name) ? [] : ['test/support/each-test.ts'])],
    testTimeout: timeout,
    hookTimeout: timeout,
    tags: [
      { name: 'smoke', description: 'What .ci/run takes from a suite that it does not run whole.' },
      { name: 'kubernetes', description: 'It also runs with Kubernetes as the back end.' },
      ...TAGGED_SUITES.map((suite) => ({ name: suite, description: `It runs in test:${suite}, and not in npm test.` })),
      ...readPromises().map(({ number }) => ({
        name: `promise-${number}`,
        description: 'It tests that promise of docs/security.md.',
      })),
    ],
    expect: { poll: { timeout: 30_000, interval: 100 } },
  },
});

export default defineConfig({
  test: {
    maxWorkers: 2,
    projects: [
      project('quick', 360_000),
      project('slow', 360_000),
      project(
        'power',
        3_600_000,
        testFiles.filter(({ file }) => file.startsWith('guest/power/')),
      ),
      ...['load', 'install', 'packages', 'stack', 'keycloak', 'open-webui'].map((name) => project(name, 1_200_000)),
      project('machine', 7_200_000),
      project('kubernetes', 300_000),
      project(
        'on-kubernetes',
        300_000,
        testFiles.filter(({ tags }) => tags.includes('kubernetes')),
      ),
    ],
  },
});
