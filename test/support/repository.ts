import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { folderWith } from './cleanup.ts';

const settings = Object.entries({
  'safe.directory': '*',
  'user.name': 'Test',
  'user.email': 'test@example.com',
  'protocol.file.allow': 'always',
});
/** An environment in which git works, whoever runs the tests. */
export const ANY_GIT = {
  ...process.env,
  GIT_CONFIG_COUNT: String(settings.length),
  ...Object.fromEntries(
    settings.flatMap(([key, value], n) => [
      [`GIT_CONFIG_KEY_${n}`, key],
      [`GIT_CONFIG_VALUE_${n}`, value],
    ]),
  ),
};

/** A git repository on the host, with these files committed. */
export class Repository {
  readonly folder: string;

  constructor(files: Record<string, string | Buffer>, parent = folderWith(), name = 'repo') {
    this.folder = join(parent, name);
    this.write(files);
    this.git('init', '-q', '-b', 'main');
    this.commit();
  }

  write(files: Record<string, string | Buffer>, mode?: number): void {
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(this.path(name)), { recursive: true });
      writeFileSync(this.path(name), content, { mode });
    }
  }

  read(name: string): string {
    return readFileSync(this.path(name), 'utf8');
  }

  path(name: string): string {
    return join(this.folder, name);
  }

  commit(): void {
    this.git('add', '-A');
    this.git('commit', '-qm', 'A change');
  }

  git(...args: string[]): string {
    return execFileSync('git', ['-c', 'core.quotepath=false', ...args], {
      cwd: this.folder,
      env: ANY_GIT,
      encoding: 'utf8',
    });
  }

  sh(script: string, input?: Buffer): string {
    return execFileSync('bash', ['-ec', script], {
      cwd: this.folder,
      env: ANY_GIT,
      input,
      encoding: 'utf8',
      stdio: 'pipe',
    });
  }

  apply(patch: Buffer): void {
    execFileSync('git', ['apply'], { cwd: this.folder, input: patch, stdio: 'pipe' });
  }
}
