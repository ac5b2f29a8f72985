// @module-tag slow
// @module-tag kubernetes
import { expect, test } from 'vitest';
import { Installation } from '../support/installation.ts';

const digest = "import hashlib; hashlib.file_digest(open('data.bin', 'rb'), 'sha256').hexdigest()";

test('a file of 1.1 GB that code deletes comes back, also after later changes', async () => {
  const agent = await new Installation().serve();
  const before = await agent.value(
    `import os\nwith open('data.bin', 'wb') as file:\n  for _ in range(1100): file.write(os.urandom(64) * 16384)\n${digest}`,
  );
  await agent.value("os.remove('data.bin')");
  await agent.write('later', 'x');
  await agent.must('undo', { checkpoint: 2, confirm: true });
  expect(await agent.value(digest)).toBe(before);
});

test('a file that was too large for an earlier limit is kept from the next start on', async () => {
  const installation = new Installation({}, { limits: { history_file_mb: 1 } });
  const { agent, ended } = await installation.start();
  const before = await agent.value(`import os; open('data.bin', 'wb').write(os.urandom(3 << 20)); ${digest}`);
  await agent.client.close();
  await ended;
  const next = await installation.serve({ env: { PYMCP_POLICY: 'default' } });
  expect((await next.must('undo', { dry_run: true })).changes.deleted).toEqual(['data.bin']);
  await next.must('delete_file', { path: 'data.bin', confirm: true });
  await next.must('undo', { checkpoint: 3, confirm: true });
  expect(await next.value(digest)).toBe(before);
});
