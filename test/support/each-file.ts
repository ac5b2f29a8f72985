import fc from 'fast-check';
import { afterAll } from 'vitest';
import { cleanUp } from './cleanup.ts';

fc.configureGlobal({ seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 300) });

afterAll(cleanUp);
