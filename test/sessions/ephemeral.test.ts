// @module-tag load
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { expect, test } from 'vitest';
import { containersOf, volumesOf } from '../support/engine.ts';
import { Installation, NO_POOL } from '../support/installation.ts';

test('500 ephemeral snippets, 8 at a time, each get their own answer and leave nothing', async () => {
  const installation = new Installation(NO_POOL);
  const agent = await installation.serve();
  const numbers = Array.from({ length: 500 }, (_, index) => index);
  const answers = await pLimit(8).map(numbers, (n) =>
    agent.value(`import os; open('${n}', 'w'); os.listdir()`, { ephemeral: true }),
  );
  expect(answers).toEqual(numbers.map((n) => [`${n}`]));
  await expect
    .poll(async () => [await containersOf(installation.id), await volumesOf(installation.id)])
    .toEqual([[], []]);
  expect((await agent.must('list_sessions')).sessions).toEqual([]);
  expect(readdirSync(join(installation.stateDir, 'spare'))).toEqual([]);
});
