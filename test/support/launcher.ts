import type { ChildProcess } from 'node:child_process';
import { join } from 'node:path';
import type { Env, Installation } from './installation.ts';

/** What a server needs to use the installation's launcher. It then has no engine of its own. */
export function throughLauncher({ folder }: Installation): Env {
  return { PYMCP_LAUNCHER: join(folder, 'launcher.sock'), PYMCP_DOCKER_HOST: 'unix:///nowhere' };
}

export function startLauncher(installation: Installation): Promise<ChildProcess> {
  const child = installation.spawn(['launcher'], { PYMCP_LAUNCHER: join(installation.folder, 'launcher.sock') });
  let said = '';
  return new Promise((resolve, reject) => {
    child.once('close', () => reject(new Error(said)));
    child.stderr.on('data', (chunk) => (said += chunk).includes('Listening') && resolve(child));
  });
}
