import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { folderWith } from './cleanup.ts';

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
    this.git('-c', 'user.name=Test', '-c', 'user.email=test@example.com', 'commit', '-qm', 'A change');
  }

  git(...args: string[]): string {
    return execFileSync('git', ['-c', 'safe.directory=*', '-c', 'core.quotepath=false', ...args], {
      cwd: this.folder,
      encoding: 'utf8',
    });
  }

  apply(patch: Buffer): void {
    execFileSync('git', ['apply'], { cwd: this.folder, input: patch, stdio: 'pipe' });
  }
}
