import { expect, test } from 'vitest';
import { ALL_PASSED, pytest } from '../pytest.ts';

test('power cuts, and failed reads and writes, lose nothing that the record has promised', async () => {
  // With tools of its own, as another test may be installing them at this moment.
  const report = await pytest('pytest-power', 'python3', '-o', 'faulthandler_timeout=0', 'test/guest/power');
  expect(report).toMatch(ALL_PASSED);
});
