import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

export const PRIVATE_ENGINE = 'unix:///run/pymcp/docker.sock';
export const INSTALLED_SCRIPT = '/usr/local/lib/pymcp/engine.sh';

/** Without systemd, nothing else brings it back after a reboot. Set-up has allowed this one command. */
export async function startPrivateEngine(): Promise<void> {
  const command = [...(process.getuid?.() === 0 ? [] : ['sudo', '-n']), INSTALLED_SCRIPT, 'start'];
  await promisify(execFile)(command[0] ?? '', command.slice(1));
}
