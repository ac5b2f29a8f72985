import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { attempt, PymcpError } from '../base/errors.ts';
import { packagePath } from '../base/package.ts';
import { readHostNetwork } from '../gateway/host-settings.ts';
import type { Environment, Settings } from '../policy/settings.ts';
import { isRoot } from './sudo.ts';

const SCRIPT = packagePath('scripts/engine.sh');

/** Runs an action of scripts/engine.sh as root. Its progress, and sudo's question, go to the terminal. */
export function runAsRoot(settings: Settings, args: string[]): { child: ChildProcess; done: Promise<void> } {
  const { httpProxy, httpsProxy, noProxy } = readHostNetwork(settings);
  const { SSL_CERT_FILE, PYMCP_DEBIAN_MIRROR } = settings.env;
  const passed = Object.entries({
    http_proxy: httpProxy,
    https_proxy: httpsProxy,
    no_proxy: noProxy,
    SSL_CERT_FILE,
    PYMCP_DEBIAN_MIRROR,
  }).filter(([, value]) => value);
  // By name, since a proxy's password must not show in the list of processes.
  const sudo = isRoot() ? [] : ['sudo', ...passed.map(([name]) => `--preserve-env=${name}`)];
  const [program = '', ...rest] = [...sudo, 'bash', SCRIPT, ...args];
  const env = { ...settings.env, ...Object.fromEntries(passed) };
  const child = spawn(program, rest, { stdio: ['ignore', 'pipe', 'inherit'], env });
  const done = new Promise<void>((resolve, reject) => {
    const fail = (why: string): void => {
      const hint = 'Fix what the lines above name, and run `pymcp setup` again: it goes on where it stopped.';
      reject(new PymcpError('engine_unavailable', `The step \`engine.sh ${args[0]}\` failed (${why}).`, hint));
    };
    child.on('error', (error) => fail(error.message));
    child.on('exit', (code, signal) => (code === 0 ? resolve() : fail(signal ?? `exit code ${code}`)));
  });
  return { child, done };
}

/** PYMCP_DEBIAN_MIRROR, or else the Debian mirror of this machine's apt, if it has one. */
export function debianMirror(env: Environment): string | undefined {
  if (env.PYMCP_DEBIAN_MIRROR || process.platform !== 'linux') return env.PYMCP_DEBIAN_MIRROR || undefined;
  return attempt(
    () => execFileSync('bash', [SCRIPT, 'mirror'], { encoding: 'utf8', stdio: 'pipe', env }).trim() || undefined,
  );
}
