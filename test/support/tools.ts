import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { packagePath } from '../../src/base/package.ts';
import { cached, condaInstall, run } from './programs.ts';

/** The `bin` folder of conda-forge's builds of these programs. */
export async function fromConda(name: string, packages: string[]): Promise<string> {
  return join(await cached(name, (folder) => condaInstall(folder, packages)), 'bin');
}

/** A Debian suite's builds of these packages, unpacked and not installed. */
export function fromDebian(suite: string, name: string, packages: string[]): Promise<string> {
  return cached(name, (folder) => run('bash', [packagePath('scripts/unpack-debs.sh'), suite, folder, ...packages]));
}

/** Docker 20.10 cannot run a privileged container where root lacks a capability. Docker 26 can. */
export async function newerDockerd(): Promise<string[]> {
  return [join(await fromDebian('trixie', 'dockerd', ['docker.io']), 'usr/sbin/dockerd')];
}

/** The files that git tracks, as they are now, in a repository of their own. */
export async function copyOfCheckout(into: string): Promise<void> {
  const script = `git ls-files -z | tar --null -T - --ignore-failed-read -c | tar -x -C "$0" && cd "$0" && git init -q && git add -A &&
git -c user.name=test -c user.email=test@example.com commit -qm copy`;
  await run('bash', ['-ec', script, into], { cwd: packagePath('') });
}

export function tarOf(folder: string, name: string): NodeJS.ReadableStream {
  return spawn('tar', ['-C', folder, '-c', name]).stdout;
}
