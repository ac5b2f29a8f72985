import { spawn } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { packagePath } from '../../src/base/package.ts';
import { debianMirror } from '../../src/setup/engine-script.ts';
import { cached, condaInstall, run } from './programs.ts';

/** The `bin` folder of conda-forge's builds of these programs. */
export async function fromConda(name: string, packages: string[]): Promise<string> {
  return join(await cached(name, (folder) => condaInstall(folder, packages)), 'bin');
}

/** Debian 13's builds of these packages, unpacked and not installed. */
export function fromTrixie(name: string, packages: string[]): Promise<string> {
  return cached(name, async (folder) => {
    mkdirSync(join(folder, 'lists/partial'), { recursive: true });
    const script = `
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $0 trixie main" >sources.list
apt() { apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State::Lists="$PWD/lists" \\
  -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o APT::Sandbox::User=root "$@"; }
apt update && apt download "$@" && for file in *.deb; do dpkg -x "$file" .; done`;
    await run('bash', ['-ec', script, debianMirror() ?? '', ...packages], { cwd: folder });
  });
}

/** Docker 20.10 cannot run a privileged container where root lacks a capability. Docker 26 can. */
export async function newerDockerd(): Promise<string[]> {
  return [join(await fromTrixie('dockerd', ['docker.io']), 'usr/sbin/dockerd')];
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
