// @module-tag slow
import { chmodSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { parse as parseJsonc } from 'jsonc-parser';
import { parse as parseToml } from 'smol-toml';
import { expect, test } from 'vitest';
import { lastingNodePath } from '../../src/setup/node-path.ts';
import { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';

const installation = new Installation();
const config = (HOME: string, ...args: string[]) =>
  installation.pymcp(['config', ...args], {
    env: { HOME, XDG_CONFIG_HOME: '', CODEX_HOME: '', CLAUDE_CONFIG_DIR: '', WSL_DISTRO_NAME: '' },
  });

test('what it prints works with no PATH, from another folder', async () => {
  const { command, args, env } = JSON.parse((await config(folderWith(), 'claude-desktop')).stdout).mcpServers.pymcp;
  const agent = await Agent.over(new StdioClientTransport({ command, args, env: { ...env, PATH: '' }, cwd: '/' }), {});
  expect(await agent.value('6 * 7')).toBe(42);
});

test.each([
  ['claude-desktop', '.config/Claude/claude_desktop_config.json', 'mcpServers'],
  ['claude-code', '.claude.json', 'mcpServers'],
  ['cursor', '.cursor/mcp.json', 'mcpServers'],
  ['vscode', '.config/Code/User/mcp.json', 'servers'],
  ['codex', '.codex/config.toml', 'mcp_servers'],
  ['gemini', '.gemini/settings.json', 'mcpServers'],
])('--write merges into the file of %s, after a backup', async (client, path, key) => {
  const toml = path.endsWith('.toml');
  const before = toml
    ? `\ufeff# mine\r\n[${key}.other]\r\ncommand = "x"\r\n`
    : `\ufeff{\r\n  // mine\r\n  "${key}": { "other": { "command": "x" } },\r\n}`;
  const home = folderWith({ [path]: before });
  for (let time = 0; time < 2; time++) expect((await config(home, client, '--write')).code).toBe(0);
  const after = readFileSync(join(home, path), 'utf8');
  expect(after).toContain('mine\r\n');
  expect((toml ? parseToml(after) : parseJsonc(after))[key]).toMatchObject({
    other: { command: 'x' },
    pymcp: { command: lastingNodePath(process.execPath, process.env) },
  });
  const folder = dirname(join(home, path));
  expect(readFileSync(join(folder, readdirSync(folder).find((name) => name.endsWith('.bak')) ?? ''), 'utf8')).toBe(
    before,
  );
});

test('--write again keeps what the new command does not name', async () => {
  const [home, data, project, results] = [folderWith(), folderWith(), folderWith(), folderWith()];
  const write = async (...args: string[]) => {
    const { stderr } = await config(home, 'codex', '--write', ...args);
    const entry = (parseToml(readFileSync(join(home, '.codex/config.toml'), 'utf8')) as any).mcp_servers.pymcp;
    return { stderr, env: entry.env, args: entry.args.slice(2) };
  };
  const all = ['--share', data, '--writable', project, '--no-hide-secrets', '--outbox', results];
  expect((await write(...all)).args).toEqual(all);
  expect(await write()).toMatchObject({ args: all, stderr: expect.stringContaining('kept from the earlier entry') });
  expect((await write('--share', project, '--hide-secrets')).args).toEqual([
    '--share',
    project,
    '--hide-secrets',
    '--outbox',
    results,
  ]);
});

test("with Codex's entry, a plot comes with no structured content beside it", async () => {
  const entry = (parseToml((await config(folderWith(), 'codex')).stdout) as any).mcp_servers.pymcp;
  const { client } = await Agent.over(new StdioClientTransport(entry), {});
  const code = 'import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()';
  const result = await client.callTool({ name: 'execute_python', arguments: { code } });
  expect([result.content.map(({ type }) => type), result.structuredContent]).toEqual([['text', 'image'], undefined]);
});

test('a broken file is left as it is, and the line is named', async () => {
  const home = folderWith({ '.cursor/mcp.json': '{\n"a": }' });
  expect(await config(home, 'cursor', '--write')).toMatchObject({ code: 1, stderr: expect.stringContaining('line 2') });
  expect(readFileSync(join(home, '.cursor/mcp.json'), 'utf8')).toBe('{\n"a": }');
});

test("in WSL, Claude Desktop's entry goes into the Windows user's file, and starts the server through wsl.exe", async () => {
  // Stand-ins for Windows' two programs.
  const windows = folderWith({
    'cmd.exe': `#!/bin/sh\nprintf 'C:\\\\Users\\\\Zoë\\\\%s\\r\\n' "$(echo "$4" | cut -d% -f2)" | iconv -f UTF-8 -t UTF-16LE`,
    wslpath: `#!/bin/sh\nprintf '%s/%s\\n' "$(dirname "$0")" "$2" | tr '\\\\' /`,
  });
  for (const name of readdirSync(windows)) chmodSync(join(windows, name), 0o755);
  const env = { WSL_DISTRO_NAME: 'Ubuntu-24.04', PATH: `${windows}:${process.env.PATH}` };
  expect(await installation.pymcp(['config', 'claude-desktop', '--write'], { env })).toMatchObject({ code: 0 });
  const file = join(windows, 'C:/Users/Zoë/APPDATA/Claude/claude_desktop_config.json');
  const { command, args } = JSON.parse(readFileSync(file, 'utf8')).mcpServers.pymcp;
  expect([command, ...args.slice(0, 3)]).toEqual(['wsl.exe', '-d', 'Ubuntu-24.04', '--exec']);
  const agent = await Agent.over(new StdioClientTransport({ command: args[3], args: args.slice(4) }), {});
  await agent.value('1', { session: 'from-windows' });
  expect((await installation.pymcp(['sessions'])).stdout).toContain('from-windows');
});
