import { spawnSync } from 'node:child_process';
import { hasTerminal } from './terminal.ts';

/** Set-up runs its script with bash, and a rule for some other command says nothing about that. */
const NOTHING = ['bash', '-c', ':'];

export function isRoot(): boolean {
  return process.getuid?.() === 0;
}

/** Asks nothing, and causes no report of a refused command. Where sudo wants a password, only `becomeRoot` can tell. */
export function mayBecomeRoot(): boolean {
  if (process.platform !== 'linux') return false;
  if (isRoot() || spawnSync('sudo', ['-n', ...NOTHING]).status === 0) return true;
  const { stderr } = spawnSync('sudo', ['-n', '-v'], { encoding: 'utf8', env: { ...process.env, LC_ALL: 'C' } });
  return hasTerminal() && /(password|authentication) is required/.test(stderr ?? '');
}

/** Lets sudo ask for the password, and says whether it accepted. */
export function becomeRoot(): boolean {
  return isRoot() || spawnSync('sudo', NOTHING, { stdio: ['ignore', 'ignore', 'inherit'] }).status === 0;
}
