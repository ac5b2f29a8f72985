import { existsSync, realpathSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import type { Environment } from '../policy/settings.ts';

/** A folder that is named after a version, a snap's revision or one shell of fnm's. */
const PASSING = /[/\\](node-)?v?\d+\.\d+\.\d+[^/\\]*[/\\]|\/snap\/node\/\d+\/|fnm_multishells/;

/** Each manager's own name for the version in use: Homebrew's, snap's, fnm's, mise's and nvm's. */
const ALIASES: [RegExp, string][] = [
  [/\/Cellar\/([^/]+)\/[^/]+\//, '/opt/$1/'],
  [/\/snap\/node\/\d+\//, '/snap/node/current/'],
  [/([/\\])node-versions[/\\][^/\\]+[/\\]installation/, '$1aliases$1default'],
  [/(\/mise\/installs\/node\/\d+)\.[^/]+\//, '$1/'],
  [/\/versions\/node\/v[^/]+\//, '/current/'],
];

export function isVersioned(path: string): boolean {
  return PASSING.test(path);
}

/** A path of this very Node that outlasts its next upgrade, if there is one. `process.execPath` has its links resolved. */
export function lastingNodePath(execPath: string, env: Environment): string {
  if (!isVersioned(execPath)) return execPath;
  const aliases = ALIASES.map(([pattern, alias]) => execPath.replace(pattern, alias));
  const onPath = (env.PATH ?? '').split(delimiter).map((folder) => join(folder, basename(execPath)));
  const isThis = (path: string): boolean => existsSync(path) && realpathSync(path) === execPath;
  // Volta's is a program that picks the version. asdf's would need the shell's PATH, which a desktop client lacks.
  const volta = [execPath.replace(/\/tools\/image\/node\/.*/, '/bin/node')].filter((path) => existsSync(path));
  return [...[...aliases, ...onPath].filter(isThis), ...volta].find((path) => !isVersioned(path)) ?? execPath;
}
