import { defineConfig } from 'vitest/config';
import { readPromises } from './scripts/promises.ts';

const project = (name: string, folders: string, timeout: number) => ({
  test: {
    name,
    include: [`test/${folders}/*.test.ts`],
    // Loading the clients anew takes each of the many quick files over a second.
    isolate: name !== 'quick',
    setupFiles: ['test/support/each-file.ts', ...(name === 'quick' ? ['test/support/each-test.ts'] : [])],
    testTimeout: timeout,
    hookTimeout: timeout,
    tags: [
      { name: 'smoke', description: 'What .ci/run takes from a suite that it does not run whole.' },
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
      project('quick', '{unit,guest,guest/power,behaviour,server,http}', 360_000),
      project('slow', '{slow,guest/slow,behaviour/slow}', 360_000),
      project('power', 'guest/power', 3_600_000),
      project('load', 'load', 1_200_000),
      project('install', 'install', 1_200_000),
      project('packages', 'packages', 1_200_000),
      project('stack', 'stack', 1_200_000),
      project('keycloak', 'keycloak', 1_200_000),
      project('machine', 'machine', 7_200_000),
      project('kubernetes', 'kubernetes', 300_000),
      project('behaviour', '{behaviour,behaviour/slow}', 300_000),
    ],
  },
});
