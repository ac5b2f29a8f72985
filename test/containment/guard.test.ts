// @module-tag kubernetes
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { serve } from '../support/installation.ts';

const joined = (...parts: string[]) =>
  fc.array(fc.constantFrom(...parts), { minLength: 1, maxLength: 3 }).map((each) => each.join('/'));
const place = fc.constantFrom('a', 'b', 'd/a', 'd/b');
const target = fc.oneof(
  joined('a', 'b', 'd', 'f', '..', '.'),
  fc.constantFrom('/tmp/out', '/tmp/out/f', '/workspace/d', '/', '../tmp/out', '/proc/self/cwd'),
);

const ARRANGE = `
import os, shutil
for name in os.listdir(): shutil.rmtree(name) if os.path.isdir(name) and not os.path.islink(name) else os.remove(name)
os.makedirs('/tmp/out', exist_ok=True); os.mkdir('d')
for name in ('/workspace/f', '/workspace/d/f', '/tmp/out/f'): open(name, 'w').write(name)
for name, target in links.items(): os.symlink(target, name)
[open(path).read() if os.path.isfile(path) else None for path in paths]`;

test("whatever links a workspace holds, the guest's guard agrees with the kernel and stays inside", async () => {
  const agent = await serve({ PYMCP_POLICY: 'trusted' });
  let [inside, outside] = [0, 0];
  const paths = fc.array(
    joined('a', 'b', 'd', 'f').map((path) => path.replace(/\/[abd]$/, '/f')),
    { minLength: 6 },
  );
  await fc.assert(
    fc.asyncProperty(fc.dictionary(place, target, { minKeys: 3 }), paths, async (links, asked) => {
      const truths: (string | null)[] = await agent.value(ARRANGE, { globals: { links, paths: asked } });
      for (const [index, path] of asked.entries()) {
        const { content, error } = await agent.call('read_file', { path });
        if (error?.code === 'path_outside_workspace') outside++;
        else expect(content ?? null).toBe(truths[index]);
        if (content) expect(content).toMatch(/^\/workspace\//);
        if (content) inside++;
      }
      for (const path of asked) await agent.call('write_file', { path, content: 'spoilt', confirm: true });
      expect(
        await agent.value("[os.listdir('/tmp/out'), open('/tmp/out/f').read(), sorted(os.listdir('/tmp'))]"),
      ).toEqual([['f'], '/tmp/out/f', ['home', 'out']]);
    }),
    { numRuns: Number(process.env.RUNS ?? 60) },
  );
  expect(Math.min(inside, outside)).toBeGreaterThan(10);
});
