import { spawn } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { beforeAll, expect, test } from 'vitest';
import { packagePath } from '../../src/base/package.ts';
import { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { finished } from '../support/finished.ts';
import { Installation } from '../support/installation.ts';
import { run } from '../support/programs.ts';
import { copyOfCheckout, fromConda } from '../support/tools.ts';

const clone = folderWith();
const { env } = new Installation();
beforeAll(() => copyOfCheckout(clone));

async function expectToWork(source: string): Promise<void> {
  const cwd = folderWith({ 'package.json': '{}' });
  await run('npm', ['install', '--no-audit', source, '@types/node@20'], { cwd });
  const command = join(cwd, 'node_modules/.bin/pymcp');
  await run(command, ['setup'], { env });
  const agent = await Agent.over(new StdioClientTransport({ command, args: ['serve'], env, cwd }), {});
  expect(await agent.value('import pandas; int(pandas.Series([40, 2]).sum())')).toBe(42);
  await expectLibraryToWork(cwd);
}

// Loaded before the program. It reports what the library has left in the process, which has to end by itself.
const WATCH = `
import { cachedDataVersionTag } from 'node:v8';
const flags = cachedDataVersionTag();
const handlers = [];
process.on('newListener', (name) => /^(SIG|uncaught|unhandled)/.test(String(name)) && handlers.push(name));
process.on('exit', () => console.log(handlers, flags === cachedDataVersionTag()));`;

const TYPED = `
import { createPymcp } from 'pymcp';
const result = await (await createPymcp({ policy: { limits: { cpus: 1 } } })).session().executePython({ code: '1' });
export const told: string | number = result.status === 'failed' ? result.error.code : result.status === 'ok' ? result.exit_code : '';
// @ts-expect-error A path is required.
await (await createPymcp()).session().readFile({});`;

async function expectLibraryToWork(cwd: string): Promise<void> {
  const page = readFileSync(packagePath('docs/library.md'), 'utf8');
  const [, example = '', printed] = /```js\n(.*?)```.*?\$ node report.mjs\n(.*?)```/s.exec(page) ?? [];
  for (const [name, text] of Object.entries({ 'report.mjs': example, 'watch.mjs': WATCH, 'typed.mts': TYPED }))
    writeFileSync(join(cwd, name), text);
  expect(await run(process.execPath, ['--import', './watch.mjs', 'report.mjs'], { cwd, env })).toBe(
    `${printed}[] true\n`,
  );
  const options = ['--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext', '--types', 'node'];
  expect(await run(packagePath('node_modules/.bin/tsc'), [...options, 'typed.mts'], { cwd })).toBe('');
}

test("the README's command takes a clone to a printed result, and again", async () => {
  for (let time = 0; time < 2; time++)
    expect(await run('npm', ['run', '--silent', 'demo'], { cwd: clone, env })).toBe(
      "{'Lima': 4, 'Oslo': 8}\ngVisor: True | uid: 1000\n",
    );
});

test("installed from npm pack, it runs the main job and the library's example", { tags: ['smoke'] }, async () => {
  const folder = folderWith();
  await run('npm', ['ci', '--ignore-scripts', '--no-audit'], { cwd: clone });
  await run('npm', ['pack', '--pack-destination', folder], { cwd: clone });
  const [tarball = ''] = readdirSync(folder);
  await expectToWork(join(folder, tarball));
  expect(await run('tar', ['-tf', join(folder, tarball)])).not.toMatch(/images\/host\/(?!settings\.sh)/);
});

test('installed from a git URL, it runs the main job', () => expectToWork(`git+file://${clone}`));

test('an older Node, and a clone that is not built, each get one sentence', async () => {
  const cwd = folderWith();
  await copyOfCheckout(cwd);
  const said = async (node: string, script: string) => {
    const { code, stderr } = await finished(spawn(node, [script], { cwd }));
    return `${code} ${stderr}`;
  };
  expect(await said(process.execPath, 'bin/pymcp.js')).toMatch(/^1 pymcp is not built: run `npm run demo`[^\n]*\n$/);
  const older = join(await fromConda('node-18', ['nodejs=18']), 'node');
  for (const script of ['bin/pymcp.js', 'scripts/ready.js'])
    expect(await said(older, script)).toMatch(/^1 pymcp needs Node 20.19 or later, and this is 18\.[^\n]*\n$/);
});

test("a checkout with Windows' git settings has no CRLF, and the same fixtures", async () => {
  const cwd = folderWith();
  await run('git', ['clone', '-q', '--config', 'core.autocrlf=true', clone, '.'], { cwd });
  expect(await run('git', ['ls-files', '--eol', ':!test/fixtures'], { cwd })).not.toMatch(/w\/(crlf|mixed)/);
  expect(await run('diff', ['-r', 'test/fixtures', packagePath('test/fixtures')], { cwd })).toBe('');
});
