import { type ChildProcess, execFileSync, spawn, spawnSync } from 'node:child_process';
import { PymcpError } from '../base/errors.ts';
import { packagePath } from '../base/package.ts';
import type { Environment } from '../policy/settings.ts';

const SCRIPT = packagePath('scripts/engine.sh');
const NETWORK_VARIABLES = ['http_proxy', 'https_proxy', 'no_proxy', 'SSL_CERT_FILE'];

export function canBecomeRoot(): boolean {
  return process.platform === 'linux' && (process.getuid?.() === 0 || !spawnSync('sudo', ['-V']).error);
}

/** Runs an action of scripts/engine.sh as root. Its progress, and sudo's question, go to the terminal. */
export function runAsRoot(env: Environment, args: string[]): { child: ChildProcess; done: Promise<void> } {
  // By name, since a proxy's password must not show in the list of processes.
  const kept = NETWORK_VARIABLES.filter((name) => env[name]);
  const sudo = process.getuid?.() === 0 ? [] : ['sudo', ...kept.map((name) => `--preserve-env=${name}`)];
  const [program = '', ...rest] = [...sudo, 'bash', SCRIPT, ...args];
  const child = spawn(program, rest, { stdio: ['ignore', 'pipe', 'inherit'], env });
  const done = new Promise<void>((resolve, reject) => {
    const fail = (why: string): void => {
      const mend = 'Mend what the lines above name, and run `pymcp setup` again: it goes on where it stopped.';
      reject(new PymcpError('engine_unavailable', `The step \`engine.sh ${args[0]}\` failed (${why}).`, mend));
    };
    child.on('error', (error) => fail(error.message));
    child.on('exit', (code, signal) => (code === 0 ? resolve() : fail(signal ?? `exit code ${code}`)));
  });
  return { child, done };
}

/** The Debian mirror of this machine's apt, if it has one. */
export function debianMirror(): string | undefined {
  try {
    return execFileSync('bash', [SCRIPT, 'mirror'], { encoding: 'utf8', stdio: 'pipe' }).trim() || undefined;
  } catch {
    return undefined;
  }
}
