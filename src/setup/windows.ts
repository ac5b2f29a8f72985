import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, PymcpError } from '../base/errors.ts';
import { namesIn } from '../base/files.ts';
import type { Environment } from '../policy/settings.ts';
import type { Launch } from './launch.ts';

export interface AppData {
  roaming: string;
  local: string;
}

const CLAUDE_FILE = join('Claude', 'claude_desktop_config.json');

/** Windows gives a packaged (MSIX) app a Roaming folder of its own. The usual one shows through until that has the file. */
export function claudeDesktopFile({ roaming, local }: AppData): string {
  const packaged = namesIn(join(local, 'Packages'))
    .filter((name) => /^(Anthropic\w*\.)?Claude_/i.test(name))
    .map((name) => join(local, 'Packages', name, 'LocalCache', 'Roaming', CLAUDE_FILE));
  const usual = join(roaming, CLAUDE_FILE);
  return [...packaged, usual].find((file) => existsSync(file)) ?? packaged[0] ?? usual;
}

/** The Windows user's folders, as WSL sees them. */
export function appDataFromWsl(given: Environment): AppData {
  // Many people keep Windows' folders off their PATH.
  const env = { ...given, PATH: `${given.PATH}:/mnt/c/Windows/System32` };
  const folder = (variable: string): string => {
    const said = execFileSync('cmd.exe', ['/d', '/u', '/c', `echo %${variable}%`], { env, stdio: 'pipe' });
    return execFileSync('wslpath', ['-u', said.toString('utf16le').trim()], { env, encoding: 'utf8' }).trim();
  };
  try {
    return { roaming: folder('APPDATA'), local: folder('LOCALAPPDATA') };
  } catch (error) {
    throw new PymcpError(
      'invalid_setting',
      `Windows could not be asked where Claude Desktop keeps its file: ${messageOf(error)}`,
      "Turn on WSL's interop, and put cmd.exe on the PATH.",
    );
  }
}

/** For a client on Windows. Its variables do not cross into WSL, so they continue the command line. */
export function throughWsl({ command, args, env = {} }: Launch, distribution: string): Launch {
  const variables = Object.entries(env).map((pair) => pair.join('='));
  return { command: 'wsl.exe', args: ['-d', distribution, '--exec', '/usr/bin/env', ...variables, command, ...args] };
}
