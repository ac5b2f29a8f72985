import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { promisify } from 'node:util';
import { readTextIfThere } from '../base/files.ts';

export const PRIVATE_ENGINE = 'unix:///run/pymcp/docker.sock';
export const INSTALLED_SCRIPT = '/usr/local/lib/pymcp/engine.sh';

export const DOCKER0_FAULT = "The private engine's settings make it delete this machine's docker0 whenever it starts.";
export const DOCKER0_REPAIR =
  'If your own `docker run` fails for want of docker0, `sudo systemctl restart docker` brings it back; that restarts your containers.';

/** Read from its file, since merely connecting to the engine can start it. */
export function deletesDocker0(): boolean {
  return /"bridge":\s*"none"/.test(readTextIfThere('/etc/pymcp/daemon.json') ?? '');
}

export function hasDocker0(): boolean {
  return existsSync('/sys/class/net/docker0');
}

export function refuseHarmfulStart(): void {
  if (!hasDocker0() || !deletesDocker0()) return;
  const pid = readTextIfThere('/run/pymcp/dockerd.pid')?.trim();
  if (!pid || !existsSync(`/proc/${pid}`))
    throw new Error("not started, as it would delete this machine's docker0; `pymcp setup` corrects that");
}

/** Without systemd, nothing else brings it back after a reboot. Set-up has allowed this one command. */
export async function startPrivateEngine(): Promise<void> {
  const command = [...(process.getuid?.() === 0 ? [] : ['sudo', '-n']), INSTALLED_SCRIPT, 'start'];
  await promisify(execFile)(command[0] ?? '', command.slice(1));
}
