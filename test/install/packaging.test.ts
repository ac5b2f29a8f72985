import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { beforeAll, expect, test } from 'vitest';
import { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';
import { run } from '../support/programs.ts';
import { copyOfCheckout } from '../support/tools.ts';

const clone = folderWith();
const { env } = new Installation();
beforeAll(() => copyOfCheckout(clone));

async function expectToWork(source: string): Promise<void> {
  const cwd = folderWith({ 'package.json': '{}' });
  await run('npm', ['install', '--no-audit', source], { cwd });
  const command = join(cwd, 'node_modules/.bin/pymcp');
  await run(command, ['setup'], { env });
  const agent = await Agent.over(new StdioClientTransport({ command, args: ['serve'], env, cwd }), {});
  expect(await agent.value('import pandas; int(pandas.Series([40, 2]).sum())')).toBe(42);
}

test("the README's command takes a clone to a printed result, and again", async () => {
  for (let time = 0; time < 2; time++)
    expect(await run('npm', ['run', '--silent', 'demo'], { cwd: clone, env })).toBe(
      "{'Lima': 4, 'Oslo': 8}\ngVisor: True | uid: 1000\n",
    );
});

test('installed from npm pack, it runs the main job', async () => {
  const folder = folderWith();
  await run('npm', ['pack', '--pack-destination', folder], { cwd: clone });
  const [tarball = ''] = readdirSync(folder);
  await expectToWork(join(folder, tarball));
  expect(await run('tar', ['-tf', join(folder, tarball)])).not.toMatch(/images\/host\/(?!settings\.sh)/);
});

test('installed from a git URL, it runs the main job', () => expectToWork(`git+file://${clone}`));
