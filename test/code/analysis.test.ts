// @module-tag kubernetes
import { expect, test } from 'vitest';
import { serve } from '../support/installation.ts';
import { exists } from '../support/probes.ts';

test('analyze_code checks without running', async () => {
  const agent = await serve();
  const code = `import os, sys\nopen('ran', 'w')\neval(input())  # noqa\ndef f(n):\n${'    if n: n -= 1\n'.repeat(12)}`;
  const found = await agent.must('analyze_code', { code });
  expect(found.findings).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ check: 'security', rule: 'S307', line: 3, column: 1 }),
      expect.objectContaining({ check: 'style', rule: 'F401' }),
      expect.objectContaining({ check: 'complexity', line: 4 }),
    ]),
  );
  expect(found.complexity).toMatchObject({
    maintainability_index: expect.any(Number),
    functions: [{ name: 'f', cyclomatic: 13 }],
  });
  expect(await exists(agent, 'ran')).toBe(false);
  await agent.write('broken.py', 'x = (1,');
  expect(await agent.must('analyze_code', { script_path: 'broken.py' })).toMatchObject({
    compiles: false,
    findings: [{ check: 'syntax', line: 1 }],
  });
});
