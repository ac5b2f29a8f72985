import { expect, test } from 'vitest';
import { ALL_PASSED, pytest } from './pytest.ts';

test("the guest's record, scanner, path guard, static check, framing and use of CPython pass their tests", async () => {
  expect(await pytest('pytest', 'python3')).toMatch(ALL_PASSED);
});
