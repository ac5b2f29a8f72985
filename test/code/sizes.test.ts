// @module-tag slow
// @module-tag kubernetes
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { Installation, serve } from '../support/installation.ts';
import { fingerprint, sizeOf } from '../support/probes.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve({ PYMCP_POLICY: 'trusted' });
});

test('output of three million lines is cut to head and tail, and the rest can be read', async () => {
  const result = await agent.python('for n in range(3_000_000): print(n)');
  expect(result.stdout).toMatch(/^0\n1\n[^]*\[… \d+ bytes cut …\][^]*\n2999999\n$/);
  expect(result.text.length).toBeLessThan(20_000);
  expect(result).toMatchObject({ truncated: true, changes: { created: [] } });
  const rest = await agent.must('read_file', { path: result.output_path, offset: 6_888_890, max_bytes: 16 });
  expect(rest).toMatchObject({ content: '1000000\n1000001\n', size: 22_888_890 });
});

test('a huge picture is scaled to fit, and the original is kept', async () => {
  const code =
    'import numpy as np, matplotlib.pyplot as plt\nplt.figure(figsize=(20, 12), dpi=200).figimage(np.random.rand(2400, 4000, 3)); plt.show()';
  const { pictures, images } = await agent.python(code);
  expect(pictures[0].data.length).toBeLessThan(300_000);
  expect(Math.max(...(await sizeOf(agent, pictures[0])))).toBeLessThanOrEqual(2000);
  expect(await agent.value(`PIL.Image.open(${JSON.stringify(images[0])}).size`)).toEqual([4040, 2440]);
  expect((await agent.must('read_file', { path: images[0] })).pictures).toHaveLength(1);
});

test('changes are still exact after a flood of events, and listed up to 100', async () => {
  await agent.value("import os; open('one', 'w').write('1'); os.link('one', 'two')");
  const code = `
a, b = (os.open(name, os.O_WRONLY | os.O_CREAT) for name in ('flood-a', 'flood-b'))
for _ in range(150_000): os.pwrite(a, b'a', 0); os.pwrite(b, b'b', 0)
os.close(a); os.close(b); os.remove('two')
for n in range(150): open(f'f{n}', 'w').close()`;
  const { changes } = await agent.python(code);
  expect(changes).toMatchObject({ deleted: ['two'], counts: { created: 152, modified: 0, deleted: 1 } });
  expect(changes.created).toHaveLength(100);
});

test('list_directory pages through 20,000 files', async () => {
  const own = agent.in('many');
  await own.value("import os; os.mkdir('d')\nfor n in range(20_000): os.close(os.open(f'd/{n}', os.O_CREAT))", {});
  const seen = new Set<string>();
  let cursor: string | undefined;
  do {
    const page = await own.must('list_directory', { recursive: true, limit: 1000, cursor });
    for (const { path } of page.entries) seen.add(path);
    cursor = page.next_cursor;
  } while (cursor);
  expect(seen.size).toBe(20_001);
  const { entries } = await own.must('list_directory');
  expect(entries).toEqual([{ path: 'd', type: 'directory', size: 0, modified: expect.stringMatching(/^20.*Z$/) }]);
});

test('rmtree of 2,000 files: the dry run changes nothing, and undo after a restart brings every byte back', async () => {
  const installation = new Installation();
  const first = await installation.start();
  await first.agent.value(
    "import os\nfor n in range(2000):\n  os.makedirs(f'w/{n % 40}', exist_ok=True); open(f'w/{n % 40}/{n}', 'wb').write(os.urandom(n))",
  );
  const before = await fingerprint(first.agent);
  const code = "import shutil; shutil.rmtree('w')";
  expect((await first.agent.python(code, { dry_run: true })).changes.counts.deleted).toBe(2000);
  expect(await fingerprint(first.agent)).toBe(before);
  expect((await first.agent.python(code, { confirm: true })).changes.counts.deleted).toBe(2000);
  await first.agent.client.close();
  const second = await installation.serve();
  expect((await second.must('undo', { confirm: true })).changes.counts.created).toBe(2000);
  expect(await fingerprint(second)).toBe(before);
});
