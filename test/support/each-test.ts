import { beforeEach } from 'vitest';
import { cleanUpFromHere } from './cleanup.ts';

// An idle sandbox costs CPU time, so those of finished tests would slow the rest.
beforeEach(cleanUpFromHere);
