import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { parse as parseJsonc } from 'jsonc-parser';
import { parse as parseToml } from 'smol-toml';
import { expect, test } from 'vitest';
import { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';

const installation = new Installation();
const config = (HOME: string, ...args: string[]) =>
  installation.pymcp(['config', ...args], {
    env: { HOME, XDG_CONFIG_HOME: '', CODEX_HOME: '', CLAUDE_CONFIG_DIR: '' },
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
    pymcp: { command: process.execPath },
  });
  const folder = dirname(join(home, path));
  expect(readFileSync(join(folder, readdirSync(folder).find((name) => name.endsWith('.bak')) ?? ''), 'utf8')).toBe(
    before,
  );
});

test('a broken file is left as it is, and the line is named', async () => {
  const home = folderWith({ '.cursor/mcp.json': '{\n"a": }' });
  expect(await config(home, 'cursor', '--write')).toMatchObject({ code: 1, stderr: expect.stringContaining('line 2') });
  expect(readFileSync(join(home, '.cursor/mcp.json'), 'utf8')).toBe('{\n"a": }');
});
