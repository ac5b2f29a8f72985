import { constants, copyFileSync, existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { applyEdits, modify, type ParseError, parse, printParseErrorCode } from 'jsonc-parser';
import { parse as parseToml, stringify as toToml } from 'smol-toml';
import { decodeFile, evidentEncoding } from '../base/encodings.ts';
import { messageOf, PymcpError } from '../base/errors.ts';
import { writeWhole } from '../base/files.ts';
import type { Environment } from '../policy/settings.ts';
import { type Launch, withEarlierArguments } from './launch.ts';
import { appDataFromWsl, claudeDesktopFile } from './windows.ts';

/** Where an MCP client keeps its servers. */
export interface ClientFile {
  file: string;
  key: string;
  more?: object;
  /** Settings that this client needs. */
  env?: Record<string, string>;
  /** The WSL distribution that pymcp is in, if the client is outside it. */
  wsl?: string;
}

export function clientNamed(name: string, env: Environment): ClientFile {
  const home = homedir();
  const byPlatform: Record<string, string | undefined> = {
    darwin: join(home, 'Library', 'Application Support'),
    win32: env.APPDATA,
  };
  const apps = byPlatform[process.platform] ?? (env.XDG_CONFIG_HOME || join(home, '.config'));
  const clients: Record<string, ClientFile> = {
    'claude-desktop': { file: join(apps, 'Claude', 'claude_desktop_config.json'), key: 'mcpServers' },
    'claude-code': {
      file: join(env.CLAUDE_CONFIG_DIR || home, '.claude.json'),
      key: 'mcpServers',
      more: { type: 'stdio' },
    },
    cursor: { file: join(home, '.cursor', 'mcp.json'), key: 'mcpServers' },
    vscode: { file: join(apps, 'Code', 'User', 'mcp.json'), key: 'servers', more: { type: 'stdio' } },
    codex: {
      file: join(env.CODEX_HOME || join(home, '.codex'), 'config.toml'),
      key: 'mcp_servers',
      // Codex drops the pictures of a result that has structured content.
      env: { PYMCP_STRUCTURED_OUTPUT: 'false' },
    },
    gemini: { file: join(home, '.gemini', 'settings.json'), key: 'mcpServers' },
  };
  const folded = (text: string): string => text.toLowerCase().replace(/[^a-z]|cli$/g, '');
  const found = Object.entries(clients).find(([known]) => folded(known) === folded(name));
  if (!found)
    throw new PymcpError(
      'invalid_argument',
      `There is no client "${name}". There are: ${Object.keys(clients).join(', ')}.`,
    );
  return found[0] === 'claude-desktop' ? { ...found[1], ...claudeOnWindows(env) } : found[1];
}

function claudeOnWindows(env: Environment): Partial<ClientFile> {
  const { APPDATA: roaming, LOCALAPPDATA: local, WSL_DISTRO_NAME: wsl } = env;
  if (process.platform === 'win32') return roaming && local ? { file: claudeDesktopFile({ roaming, local }) } : {};
  return wsl ? { file: claudeDesktopFile(appDataFromWsl(env)), wsl } : {};
}

/** `backup` is there if the file was. `kept` has the arguments that only the earlier entry named. */
export function writeMerged(client: ClientFile, launch: Launch): { backup?: string; kept: string[] } {
  if (!existsSync(client.file)) {
    writeWhole(client.file, merged(client, '', launch).text);
    return { kept: [] };
  }
  // People keep these as links into a repository.
  const file = realpathSync(client.file);
  const bytes = readFileSync(file);
  if (!evidentEncoding(bytes))
    throw new PymcpError(
      'unreadable_text',
      `${client.file} is not UTF-8, so it was left alone.`,
      'Add the entry by hand.',
    );
  const { text, kept } = merged(client, decodeFile(bytes), launch);
  const backup = `${client.file}.${new Date().toISOString().replace(/\D/g, '')}.bak`;
  copyFileSync(file, backup, constants.COPYFILE_EXCL);
  writeWhole(file, bytes.includes('\r') ? text.replaceAll('\n', '\r\n') : text, statSync(file).mode & 0o777);
  return { backup, kept };
}

/** The file's text with our entry in it. Other servers, comments, and what the user added to our entry all stay. */
export function merged(client: ClientFile, text: string, launch: Launch): { text: string; kept: string[] } {
  try {
    const isToml = client.file.endsWith('.toml');
    const source = isToml || text.trim() ? text : '{}\n';
    const document = (isToml ? parseToml(source) : parseJson(source)) as Record<string, { pymcp?: Partial<Launch> }>;
    const old = document[client.key]?.pymcp;
    const { args, kept } = withEarlierArguments(launch.args, old?.args ?? []);
    const env = (old?.env ?? launch.env) && { env: { ...old?.env, ...launch.env } };
    const entry = { ...old, ...client.more, ...launch, args, ...env };
    return { text: (isToml ? intoToml : intoJson)(client, source, entry), kept };
  } catch (error) {
    throw new PymcpError(
      'invalid_setting',
      `${client.file} cannot be merged into: ${messageOf(error)}`,
      'Correct that file, or paste the entry by hand. Nothing was changed.',
    );
  }
}

function parseJson(text: string): unknown {
  const errors: ParseError[] = [];
  const document: unknown = parse(text, errors, { allowTrailingComma: true });
  const [problem] = errors;
  if (problem)
    throw new Error(`line ${text.slice(0, problem.offset).split('\n').length}: ${printParseErrorCode(problem.error)}`);
  return document;
}

function intoJson(client: ClientFile, text: string, entry: object): string {
  const formattingOptions = { insertSpaces: !/^\t/m.test(text), tabSize: 2 };
  return applyEdits(text, modify(text, [client.key, 'pymcp'], entry, { formattingOptions }));
}

function intoToml(client: ClientFile, text: string, entry: object): string {
  const ours = new RegExp(String.raw`^\s*\[\s*${client.key}\.(pymcp|"pymcp")[\s.\]]`);
  const others = text
    .split(/^(?=[ \t]*\[{1,2}[\w"' ./\\:-]+\]{1,2}[ \t]*(?:#.*)?$)/m)
    .filter((table) => !ours.test(table))
    .join('')
    .trimEnd();
  const result = `${others && `${others}\n\n`}${toToml({ [client.key]: { pymcp: entry } }).trimEnd()}\n`;
  parseToml(result);
  return result;
}
