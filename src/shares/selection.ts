import { isUtf8 } from 'node:buffer';
import { accessSync, constants, existsSync, readlinkSync, realpathSync, type Stats } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { hasCode, PymcpError } from '../base/errors.ts';
import { MB } from '../base/text.ts';
import { linkStaysInside } from '../fs-guard/archive-names.ts';
import { CREDENTIAL_BYTES, isCredential } from './credentials.ts';
import { Exposure } from './exposure.ts';
import { ENVIRONMENT_MARK, GENERATED } from './generated.ts';
import { hashOf, isKeptEntry, withoutSecrets } from './git-folder.ts';
import { GitIndex } from './git-index.ts';
import type { HostTree } from './host-tree.ts';
import { IGNORE_FILE, IGNORE_FILE_BYTES, IgnoreRules } from './ignore-rules.ts';
import { chainOf, isInside, joined, nameOf, parentOf, relativeTo } from './paths.ts';

/** Something to import, by its path in the share. */
export interface HostEntry {
  path: string;
  kind: 'f' | 'd' | 'l';
  mode: number;
  size: number;
  modifiedMs: number;
  target?: string;
  /** In place of the file's own. */
  bytes?: Buffer;
}

export interface Skipped {
  path: string;
  reason: string;
}

export interface Selection {
  /** Parents first. */
  entries: HostEntry[];
  skipped: Skipped[];
  /** Credentials that git tracks, and so has in the history that comes along. */
  committed: string[];
}

interface Scope {
  rules: IgnoreRules;
  /** The tracked paths and their folders, which no rule ignores. */
  tracked: Set<string>;
  isIgnored: boolean;
}

export const MAX_ENTRIES = 200_000;
export const CREDENTIAL = 'looks like a credential';
const MAX_DEPTH = 100;
const INDEX_BYTES = 256 * MB;

/** What an import of `source` takes. `source` has no link in it, and is taken even if git ignores it. `own` is never taken. */
export async function select(tree: HostTree, source: string, own: string[]): Promise<Selection> {
  const selector = new Selector(tree, source, own);
  await selector.run();
  return selector.selection;
}

export function entryAt(tree: HostTree, path: string, found: Stats): HostEntry {
  const [mode, modifiedMs] = [(found.mode & 0o755) | 0o400, Math.max(0, Math.floor(found.mtimeMs))];
  if (found.isSymbolicLink())
    return { path, mode, modifiedMs, size: 0, kind: 'l', target: readlinkSync(tree.at(path)) };
  return found.isFile()
    ? { path, mode, modifiedMs, size: found.size, kind: 'f' }
    : { path, mode: mode | 0o700, modifiedMs, size: 0, kind: 'd' };
}

class Selector {
  readonly selection: Selection = { entries: [], skipped: [], committed: [] };
  readonly #tree: HostTree;
  readonly #source: string;
  /** Credentials whatever their name, by their paths in the share. */
  readonly #refused: string[];
  #exposure: Exposure | undefined;

  constructor(tree: HostTree, source: string, own: string[]) {
    [this.#tree, this.#source] = [tree, source];
    this.#refused = own.map((path) => relative(tree.root, path).replaceAll(sep, '/')).filter(Boolean);
  }

  async run(): Promise<void> {
    let scope: Scope = { rules: new IgnoreRules(), tracked: new Set(), isIgnored: false };
    for (const path of chainOf(this.#source)) {
      scope = this.#inside(parentOf(path), scope);
      if (scope.rules.ignores(path, true)) scope = { ...scope, rules: new IgnoreRules() };
    }
    await this.#visit(this.#source, scope);
  }

  async #visit(path: string, scope: Scope): Promise<void> {
    const found = this.#tree.stat(path);
    if (!found) return;
    const isIgnored = path !== this.#source && (scope.isIgnored || this.#ignores(path, found, scope));
    const reason = this.#objection(path, found) ?? (isIgnored && !scope.tracked.has(path) ? 'ignored' : undefined);
    if (reason === CREDENTIAL && found.isSymbolicLink()) this.#refuseTargetOf(path);
    if (reason) return this.#skip(path + (found.isDirectory() ? '/' : ''), reason);
    if (found.isFile() && found.nlink > 1 && (await this.#isLinkedToCredential(found)))
      return this.#skip(path, CREDENTIAL);
    this.#add(entryAt(this.#tree, path, found));
    await this.#tree.pause();
    if (!found.isDirectory()) return;
    const inner = this.#inside(path, { ...scope, isIgnored });
    const names = this.#names(path);
    for (const name of names) if (name !== '.git') await this.#visit(joined(path, name), inner);
    // Last, when it is known which tracked files stay behind.
    if (names.includes('.git')) await this.#visitRepository(path);
  }

  /** It may have been taken already. */
  #refuseTargetOf(link: string): void {
    const [{ root }, { selection }] = [this.#tree, this];
    const target = existsSync(join(root, link)) && relative(root, realpathSync(join(root, link))).replaceAll(sep, '/');
    if (!target || isInside(this.#source, target)) return;
    this.#refused.push(target);
    if (selection.entries.some(({ path }) => path === target)) this.#skip(target, CREDENTIAL);
    selection.entries = selection.entries.filter(({ path }) => !isInside(path, target));
  }

  async #isLinkedToCredential(file: Stats): Promise<boolean> {
    if (!this.#exposure) await (this.#exposure = new Exposure([this.#tree.root], [])).credentials();
    return this.#exposure.includes(file);
  }

  #ignores(path: string, found: Stats, { rules }: Scope): boolean {
    if (!found.isDirectory()) return rules.ignores(path, false);
    return (
      GENERATED.has(nameOf(path)) || rules.ignores(path, true) || !!this.#tree.stat(joined(path, ENVIRONMENT_MARK))
    );
  }

  #objection(path: string, found: Stats): string | undefined {
    const tree = this.#tree;
    if (isCredential(path, () => tree.readSmall(path, CREDENTIAL_BYTES))) return CREDENTIAL;
    if (this.#refused.some((each) => isInside(path, each))) return CREDENTIAL;
    if (nameOf(path).startsWith('.pymcp')) return "is pymcp's own";
    const parts = relativeTo(this.#source, path).split('/');
    if (found.isSymbolicLink())
      return linkStaysInside(parts, readlinkSync(tree.at(path))) ? undefined : 'is a link that leads outside';
    if (!found.isFile() && !found.isDirectory()) return 'is a pipe, socket or device';
    if (parts.length > MAX_DEPTH) return 'lies too deep';
    try {
      accessSync(tree.at(path), constants.R_OK | (found.isDirectory() ? constants.X_OK : 0));
      return undefined;
    } catch (error) {
      if (hasCode(error, 'EACCES', 'EPERM', 'ENOENT')) return 'cannot be read by the server';
      throw error;
    }
  }

  #inside(folder: string, outer: Scope): Scope {
    const read = (name: string): Buffer | undefined => this.#tree.readSmall(joined(folder, name), IGNORE_FILE_BYTES);
    const index = this.#indexIn(joined(folder, '.git'));
    if (!index) return { ...outer, rules: outer.rules.with(folder, read(IGNORE_FILE)) };
    const tracked = new Set<string>();
    for (const path of index.paths)
      for (let each = joined(folder, path); each && !tracked.has(each); each = parentOf(each)) tracked.add(each);
    const rules = new IgnoreRules().with(folder, read('.git/info/exclude')).with(folder, read(IGNORE_FILE));
    return { rules, tracked, isIgnored: false };
  }

  #indexIn(git: string): GitIndex | undefined {
    const bytes = this.#tree.readSmall(`${git}/index`, INDEX_BYTES);
    return bytes && new GitIndex(bytes, hashOf(this.#tree.readSmall(`${git}/config`, MB)));
  }

  async #visitRepository(folder: string): Promise<void> {
    const git = joined(folder, '.git');
    const found = this.#tree.stat(git);
    if (found?.isDirectory()) return this.#visitGit(git, git, found);
    // A submodule's points into the repository around it.
    const target = /^gitdir: (.*)/.exec(this.#tree.readSmall(git, 4096)?.toString() ?? '')?.[1];
    const isNear = target && linkStaysInside(relativeTo(this.#source, git).split('/'), target);
    if (found && isNear) this.#add(entryAt(this.#tree, git, found));
    else this.#skip(git, 'points to a repository outside, so the copy has no history');
  }

  async #visitGit(git: string, path: string, found: Stats): Promise<void> {
    const entry = entryAt(this.#tree, path, found);
    const bytes = found.isFile() ? this.#cleaned(git, relativeTo(git, path)) : undefined;
    this.#add(bytes ? { ...entry, bytes, size: bytes.length } : entry);
    await this.#tree.pause();
    for (const child of found.isDirectory() ? this.#names(path).map((name) => `${path}/${name}`) : []) {
      const [inner, each] = [relativeTo(git, child), this.#tree.stat(child)];
      if (!each?.isFile() && !each?.isDirectory()) continue;
      const isModule = each.isDirectory() && /^modules(\/|$)/.test(inner);
      if (isModule) await this.#visitGit(this.#tree.stat(`${child}/HEAD`) ? child : git, child, each);
      else if (isKeptEntry(inner)) await this.#visitGit(git, child, each);
      else if (inner.endsWith('alternates')) this.#skip(child, 'points to objects outside, so some history is missing');
      else if (inner === 'hooks') this.#skip(`${child}/`, 'can run programs');
    }
  }

  #cleaned(git: string, name: string): Buffer | undefined {
    if (name === 'config') return withoutSecrets(this.#tree.readSmall(`${git}/config`, MB) ?? Buffer.alloc(0));
    const index = name === 'index' && nameOf(git) === '.git' ? this.#indexIn(git) : undefined;
    if (!index) return undefined;
    const reasons = new Map(this.selection.skipped.map(({ path, reason }) => [path.replace(/\/$/, ''), reason]));
    const reasonFor = (path: string): string | undefined =>
      reasons.get(chainOf(joined(parentOf(git), path)).find((each) => reasons.has(each)) ?? '');
    const missing = reasons.size > 0 ? [...index.paths].filter(reasonFor) : [];
    for (const path of missing) if (reasonFor(path) === CREDENTIAL) this.selection.committed.push(path);
    return index.excusing(missing);
  }

  #names(folder: string): string[] {
    const names = this.#tree.list(folder);
    for (const name of names)
      if (!isUtf8(name)) this.#skip(joined(folder, name.toString()), 'has a name that is not UTF-8');
    return names.filter(isUtf8).map(String);
  }

  #add(entry: HostEntry): void {
    if (this.selection.entries.push(entry) > MAX_ENTRIES)
      throw new PymcpError(
        'too_large',
        `It has more than ${MAX_ENTRIES.toLocaleString('en')} files and folders. Nothing was imported.`,
        'Import a part of it, or read it where it is.',
      );
  }

  #skip(path: string, reason: string): void {
    this.selection.skipped.push({ path, reason });
  }
}
