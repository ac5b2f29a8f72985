import { isUtf8 } from 'node:buffer';
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { PymcpError } from '../base/errors.ts';
import { shorten } from '../base/text.ts';
import { ignore } from '../base/waiting.ts';

/** A key as `git config --list` spells it, and its value. */
export type Setting = [key: string, value: string];
export type Hash = 'sha1' | 'sha256';

/** A pipe in the place of an ignore file would hold git for ever. */
const [ANSWER_MS, RUN_MS] = [30_000, 600_000];

/**
 * git on the host, with a `.git` of our own making in place of the repository's. That one's settings and hooks can name
 * programs. This one has none, and no remote, and whatever git writes goes here.
 */
export class Git implements Disposable {
  readonly folder: string;
  readonly #worktree: string;
  #checker: { child: ChildProcessWithoutNullStreams; output: AsyncIterator<string>; said: Promise<string> } | undefined;

  /** Without a `worktree`, it has an empty one of its own. */
  constructor(scratch: string, settings: Setting[], worktree?: string) {
    mkdirSync(scratch, { recursive: true, mode: 0o700 });
    this.folder = mkdtempSync(join(scratch, 'git-'));
    this.#worktree = worktree ?? join(this.folder, 'worktree');
    for (const name of ['objects/pack', 'refs', 'worktree']) this.makeFolder(name);
    this.write('HEAD', 'ref: refs/heads/main\n');
    const inert: Setting[] = [
      ['core.fsmonitor', ''],
      ['core.hookspath', join(this.folder, 'none')],
    ];
    this.write('config', configText([...settings, ...inert]));
  }

  makeFolder(name: string): void {
    mkdirSync(join(this.folder, name), { recursive: true });
  }

  write(name: string, content: string | Buffer): void {
    this.makeFolder(dirname(name));
    writeFileSync(join(this.folder, name), content);
  }

  run(args: string[], input?: string | Buffer): Promise<Buffer> {
    return outputOf(this.#start(args), input, RUN_MS);
  }

  /** For each path from the worktree, whether the ignore rules name it. Ask one question at a time. */
  async ignores(paths: string[]): Promise<boolean[]> {
    if (paths.length === 0) return [];
    if (!this.#checker) {
      const child = this.#start(['check-ignore', '--no-index', '--stdin', '-z', '--verbose', '--non-matching']);
      const output = child.on('error', ignore).stdout.setEncoding('utf8')[Symbol.asyncIterator]();
      this.#checker = { child, output, said: text(child.stderr) };
    }
    const { child, output, said } = this.#checker;
    const timer = setTimeout(() => child.kill('SIGKILL'), ANSWER_MS);
    // A leading colon would have a meaning.
    child.stdin.write(paths.map((path) => `./${path}\0`).join(''));
    const fields = [''];
    try {
      while (fields.length <= paths.length * 4) {
        const next = await output.next();
        if (next.done) throw failure(await said);
        for (const field of `${fields.pop()}${next.value}`.split('\0')) fields.push(field);
        timer.refresh();
      }
    } finally {
      clearTimeout(timer);
    }
    // Each answer is the rule's file, line and pattern, and the path.
    return paths.map((_, index) => /^[^!]/.test(fields[index * 4 + 2] ?? ''));
  }

  [Symbol.dispose](): void {
    this.#checker?.child.kill('SIGKILL');
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }

  #start(args: string[]): ChildProcessWithoutNullStreams {
    const env = { GIT_CONFIG_NOSYSTEM: '1', GIT_CONFIG_GLOBAL: join(this.folder, 'none'), GIT_FLUSH: '1' };
    return start(['-C', this.#worktree, `--git-dir=${this.folder}`, '--work-tree=.', ...args], env);
  }
}

/** For `config` and `rev-parse` alone, which run no program that a setting names. */
export function askGit(args: string[], input?: Buffer): Promise<Buffer> {
  const choosing = Object.entries(process.env).filter(([name]) => name.startsWith('GIT_CONFIG_'));
  return outputOf(start(args, Object.fromEntries(choosing)), input, ANSWER_MS);
}

/** In a name that is not UTF-8, each odd byte becomes a lone surrogate, as in Python. `asInput` gives it back. */
export function fieldsOf(output: Buffer): string[] {
  const decoded = (name: string): string => {
    const bytes = Buffer.from(name, 'latin1');
    return isUtf8(bytes)
      ? bytes.toString()
      : name.replace(/[\x80-\xff]/g, (odd) => String.fromCharCode(0xdc00 + odd.charCodeAt(0)));
  };
  return (isUtf8(output) ? output.toString() : output.toString('latin1').replace(/[^\0/]+/g, decoded))
    .split('\0')
    .slice(0, -1);
}

export function asInput(fields: string[]): Buffer {
  const pieces = fields
    .map((field) => `${field}\0`)
    .join('')
    .split(/(\p{Surrogate})/u);
  return Buffer.concat(pieces.map((piece, at) => Buffer.from(piece, at % 2 === 0 ? 'utf8' : 'latin1')));
}

export function configText(settings: Setting[]): string {
  const quoted = (value: string): string => `"${value.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;
  return settings
    .map(([key, value]) => {
      const [, section, subsection, name] = /^([^.]+)\.(?:(.*)\.)?([^.]+)$/s.exec(key) ?? [];
      return `[${section}${subsection === undefined ? '' : ` ${quoted(subsection)}`}]\n\t${name} = ${quoted(value)}\n`;
    })
    .join('');
}

export function blobId(bytes: Buffer, hash: Hash): string {
  return createHash(hash).update(`blob ${bytes.length}\0`).update(bytes).digest('hex');
}

/** It starts outside the share, where Windows would look for the program first. */
function start(args: string[], own: NodeJS.ProcessEnv): ChildProcessWithoutNullStreams {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('GIT_'));
  const env = { ...Object.fromEntries(inherited), ...own, GIT_ALLOW_PROTOCOL: 'none', LC_ALL: 'C' };
  const child = spawn('git', args, { env, cwd: dirname(process.execPath), windowsHide: true });
  child.stdin.on('error', ignore);
  return child;
}

async function outputOf(
  child: ChildProcessWithoutNullStreams,
  input: string | Buffer | undefined,
  timeoutMs: number,
): Promise<Buffer> {
  const timer = setTimeout(() => child.kill('SIGKILL'), timeoutMs);
  child.stdin.end(input);
  try {
    const [[code], output, said] = await Promise.all([once(child, 'close'), buffer(child.stdout), text(child.stderr)]);
    if (code !== 0) throw failure(said);
    return output;
  } finally {
    clearTimeout(timer);
  }
}

function failure(said: string): PymcpError {
  return new PymcpError(
    'io_error',
    `git on the host could not read the folder: ${shorten(said.trim(), 300) || 'it gave no answer in time'}.`,
    'Ask the user to check that `git status` works there.',
  );
}
