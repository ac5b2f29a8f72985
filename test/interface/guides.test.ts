// @module-tag slow
// Each block of a guide is run in order: the person's commands by a shell, the model's calls by a client.
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packagePath } from '../../src/base/package.ts';
import type { Agent, Fields } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { project } from '../support/distributions.ts';
import { Installation, PYMCP } from '../support/installation.ts';
import { run } from '../support/programs.ts';
import { ANY_GIT, Repository } from '../support/repository.ts';

async function* follow(guide: string, installation: Installation): AsyncGenerator<Fields> {
  const bin = folderWith();
  const env = { ...ANY_GIT, ...installation.env, PATH: `${bin}:${installation.env.PATH}`, LINK: '', no_proxy: '*' };
  let agent: Agent | undefined;
  symlinkSync(PYMCP, join(bin, 'pymcp'));
  const page = readFileSync(packagePath(`docs/${guide}.md`), 'utf8');
  for (const [, kind, block = ''] of page.matchAll(/```(sh|json)\n(.*?)```/gs)) {
    if (kind === 'json') {
      const { tool, ...args } = JSON.parse(block);
      const result = await (agent as Agent).must(tool, args);
      env.LINK = result.url ?? env.LINK;
      yield result;
      continue;
    }
    const text = await run('bash', ['-ec', block], { cwd: installation.folder, env });
    if (agent) yield { text };
    else
      agent = await installation.serve({
        args: JSON.parse(/^\{.*^\}/ms.exec(text)?.[0] ?? '').mcpServers.pymcp.args.slice(2),
      });
  }
}

test('Analyse my data', { tags: 'smoke' }, async () => {
  const installation = new Installation();
  const results = [];
  writeFileSync(join(installation.folder, 'sales.csv'), '\ufeffregion,amount\r\nNorth,3\r\nSouth,4\r\nNorth,5\r\n');
  for await (const result of follow('analyse-my-data', installation)) results.push(result);
  expect(results[2]).toMatchObject({ pictures: { length: 1 }, text: expect.stringMatching(/North +8/) });
  expect(results[2]?.notices.join()).toContain('sales.csv');
  expect(readFileSync(join(installation.folder, 'results/sales.png'), 'latin1')).toMatch(/^.PNG/);
});

test('Fix a bug in my repository', { tags: 'smoke' }, async () => {
  const installation = new Installation();
  const broken = 'def total(prices):\n    return sum(prices[1:])\n';
  const check = `import unittest, cart
class Total(unittest.TestCase):
    def test(self): self.assertEqual(cart.total([1, 2]), 3)\n`;
  const shop = new Repository(
    { ...project('shop'), 'cart.py': broken, 'test_cart.py': check },
    installation.folder,
    'shop',
  );
  const steps = [];
  shop.write({ '.env': 'KEY=1' });
  for await (const result of follow('fix-a-bug', installation)) steps.push({ ...result, onHost: shop.read('cart.py') });
  expect(steps).toMatchObject([
    { skipped: [{ path: '.env' }, { path: '.git/hooks/' }] },
    { installed: [{ name: 'shop' }] },
    { matches: [{ path: 'shop/cart.py', line: 1 }] },
    { onHost: broken },
    { stderr: expect.stringContaining('Ran 1 test') },
    { text: expect.stringContaining('+    return sum(prices)') },
    { onHost: broken.replace('[1:]', ''), changes: { modified: ['cart.py'], created: [] } },
    { onHost: broken },
    { onHost: broken },
    { onHost: broken.replace('[1:]', '') },
  ]);
  expect(shop.git('log', '-1', '--format=%s') + shop.git('status', '-s')).toBe('Count the first price too\n?? .env\n');
});
