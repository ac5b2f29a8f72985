import { type SpawnOptions, spawn } from 'node:child_process';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packagePath } from '../../src/base/package.ts';
import { finished } from './finished.ts';

/** Runs a program that has to succeed, and gives its stdout. */
export async function run(program: string, args: string[], options: SpawnOptions = {}): Promise<string> {
  const child = spawn(program, args, { ...options, stdio: 'pipe' });
  child.stdin.end();
  const { code, stdout, stderr } = await finished(child);
  if (code !== 0)
    throw new Error(`${program} ${args.join(' ')} gave ${code}:\n${stdout.slice(-3000)}\n${stderr.slice(-3000)}`);
  return stdout;
}

export async function condaInstall(prefix: string, packages: string[]): Promise<void> {
  await run('micromamba', ['create', '-q', '-y', '-p', prefix, '-c', 'conda-forge', ...packages]);
}

/** A folder under .cache that `fill` fills once. */
export async function cached(name: string, fill: (folder: string) => Promise<unknown>): Promise<string> {
  const folder = packagePath(`.cache/${name}`);
  if (!existsSync(join(folder, '.whole'))) {
    await run('rm', ['-rf', folder]);
    await fill(folder);
    writeFileSync(join(folder, '.whole'), '');
  }
  return folder;
}

/** The `bin` folder of a virtual environment with these packages. */
export async function pythonWith(name: string, packages: string[]): Promise<string> {
  const folder = await cached(name, async (venv) => {
    await run('python3', ['-m', 'venv', venv]);
    await run(join(venv, 'bin/pip'), ['install', '-q', ...packages]);
  });
  return join(folder, 'bin');
}
