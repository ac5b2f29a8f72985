import { buffer } from 'node:stream/consumers';
import { hasCode, PymcpError } from '../../base/errors.ts';
import { listed, MB } from '../../base/text.ts';
import { timeSlices } from '../../base/time-slices.ts';
import { linkStaysInside } from '../../fs-guard/archive-names.ts';
import { type GuardedPath, shownPath } from '../../fs-guard/path.ts';
import { compare, type Comparison, contentOf, type Row } from '../../sandbox/baseline.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import { hasCredentialName } from '../../shares/credentials.ts';
import { ENVIRONMENT_MARK, GENERATED } from '../../shares/generated.ts';
import { IGNORE_FILE, IGNORE_FILE_BYTES, IgnoreRules } from '../../shares/ignore-rules.ts';
import { lineEndsOf, withCrlf } from '../../shares/line-ends.ts';
import type { Side } from '../../shares/patch.ts';
import {
  chainOf,
  inWalkOrder,
  isGitFolder,
  isInside,
  joined,
  nameOf,
  parentOf,
  relativeTo,
} from '../../shares/paths.ts';
import { mayRunUnasked } from '../../shares/runs-unasked.ts';
import { CREDENTIAL, type Skipped } from '../../shares/selection.ts';
import { isStoredForm, mayBeStoredForm } from '../../shares/stored-forms.ts';
import { digestsOf, isExecutable, isSame, type Version } from '../../shares/version.ts';
import { Destinations } from './moves.ts';

/** One path of the workspace that differs from its baseline. */
export interface SessionChange extends Row {
  path: string;
  /** From the import's root. For a file that was imported alone, its name. */
  name: string;
  /** The session's version, where `now` is that with the baseline's line ends put back. */
  asWritten?: Version;
}

const TEXT_BYTES = 8 * MB;
const STORED_FORM =
  "is now git's stored form of the file, such as an LFS pointer, which would replace the real content";

/** What a session has changed since an import or upload, and may give back. */
export class SessionChanges {
  readonly found: Comparison;
  readonly root: string;
  changes: SessionChange[] = [];
  readonly skipped: Skipped[] = [];
  readonly #sandbox: Sandbox;
  readonly #rules = new Map<string, IgnoreRules>();
  readonly #lineEnds: string[] = [];
  readonly #mixed: string[] = [];
  readonly #moved: string[] = [];
  /** What the session has written, and the host will not get. */
  readonly #staying = new Destinations();
  #hasCommits = false;

  private constructor(sandbox: Sandbox, found: Comparison, root: string) {
    [this.#sandbox, this.found, this.root] = [sandbox, found, root];
  }

  static async under(sandbox: Sandbox, path: GuardedPath): Promise<SessionChanges> {
    const found = await compare(sandbox, path);
    const { root, rows, top, inner } = found;
    if (root === null || (root !== '' && !rows.get(root)?.now) || (top !== '' && !rows.has(top)))
      throw new PymcpError(
        'not_imported',
        `${shownPath(path)} is not there, or is no part of an import.${inner.length > 0 ? ` These are imports: ${listed(inner)}.` : ''}`,
      );
    const all = new SessionChanges(sandbox, found, root);
    await all.#gather();
    if (top !== root && all.changes.some(({ now }) => !now))
      for (const [other, row] of (await compare(sandbox, `/workspace/${root}` as GuardedPath)).rows)
        if (!isInside(other, top) && !isSame(row.base, row.now)) all.#staying.add(relativeTo(root, other), row);
    all.#keepMovedFiles();
    return all;
  }

  /** What the person should know before these are applied. */
  get notices(): string[] {
    const names = (wanted: (change: SessionChange) => unknown): string[] =>
      this.changes.filter(wanted).map(({ name }) => name);
    const said: [paths: string[], words: string][] = [
      [
        names(({ name, now }) => now && now.kind !== 'd' && mayRunUnasked(name)),
        'Read these first, as the host may run them unasked',
      ],
      [names(({ base, now }) => now && isExecutable(now) && !(base && isExecutable(base))), 'These become executable'],
      [
        this.#moved,
        'These seem moved to a place that is left out, so they stay on the host. To delete them there, delete the moved files too',
      ],
      [this.#lineEnds, 'The session wrote these with LF, and they keep their CRLF'],
      [this.#mixed, 'Line ends change from mixed to LF in'],
      [this.found.inner, 'These are imports of their own, and are left out'],
    ];
    return [
      ...said.filter(([paths]) => paths.length > 0).map(([paths, words]) => `${words}: ${listed(paths)}.`),
      ...(this.#hasCommits
        ? ['Commits and branches stay in the session. Their changes arrive as uncommitted edits.']
        : []),
    ];
  }

  leaveOut(unwanted: Set<SessionChange>, reason: string): void {
    if (unwanted.size === 0) return;
    for (const change of unwanted) {
      this.skipped.push({ path: change.name, reason });
      this.#staying.add(change.name, change);
    }
    this.changes = this.changes.filter((change) => !unwanted.has(change));
    this.#keepMovedFiles();
  }

  /** The deletion is the other half of such a move, and alone it would take the content from the host. */
  #keepMovedFiles(): void {
    const [kept, arriving] = [new Set<string>(), new Set(this.changes.map(({ now }) => now?.content))];
    for (const { name, base, now } of this.changes) {
      // A second copy that does arrive makes the move whole.
      const to = base && !now && !(base.content && arriving.has(base.content)) && this.#staying.of(name, base);
      if (!to) continue;
      this.skipped.push({ path: name, reason: `seems moved to ${to}, which is left out, so it is not deleted` });
      this.#moved.push(name);
      for (const each of chainOf(name)) kept.add(each);
    }
    // A new folder of which everything is left out is not made either.
    const above = (names: string[]): Set<string> =>
      new Set(names.flatMap((name) => chainOf(parentOf(name.replace(/\/$/, '')))));
    const thinned = above(this.skipped.map(({ path }) => path));
    const isHusk = ({ name, base, now }: SessionChange): boolean => !base && now?.kind === 'd' && thinned.has(name);
    const needed = above(this.changes.filter((change) => !isHusk(change)).map(({ name }) => name));
    this.changes = this.changes.filter((change) =>
      change.now ? !isHusk(change) || needed.has(change.name) : !kept.has(change.name),
    );
  }

  async *content({ path, now, asWritten }: SessionChange): AsyncGenerator<Buffer> {
    if (asWritten) yield withCrlf(await buffer(contentOf(this.#sandbox, asWritten, path)));
    else if (now?.kind === 'f') yield* contentOf(this.#sandbox, now, path);
  }

  /** Undefined if one is larger than that, or the baseline's content is no longer kept. */
  async sides(change: SessionChange, maxBytes: number): Promise<[Side, Side] | undefined> {
    const [base, now] = [change.base, change.now].map((each) => (each?.kind === 'd' ? undefined : each));
    if (Math.max(base?.size ?? 0, now?.size ?? 0) > maxBytes) return undefined;
    const old = base && (await this.#read(base));
    if (base && old?.length !== (base.kind === 'f' ? base.size : Buffer.byteLength(base.content))) return undefined;
    const bytes = now?.kind === 'l' ? Buffer.from(now.content) : await buffer(this.content(change));
    return [base && old && { ...base, bytes: old }, now && { ...now, bytes }];
  }

  async #gather(): Promise<void> {
    const { rows, top } = this.found;
    const [left, pause] = [new Set<string>(), timeSlices()];
    // Above `top`, only the new folders that lead to it.
    const isWanted = (path: string, { base, now }: Row): boolean =>
      isInside(path, top) || (isInside(path, this.root) && !base && now?.kind === 'd');
    const differing = [...rows].filter(([path, row]) => !isSame(row.base, row.now) && isWanted(path, row));
    for (const [path, row] of differing.sort(([a], [b]) => inWalkOrder(a, b))) {
      const change = { ...row, path, name: relativeTo(this.root, path) || nameOf(path) };
      const reason = left.has(parentOf(path)) ? '' : await this.#objection(change);
      if (reason === undefined) await this.#add(change);
      else {
        left.add(path);
        this.#staying.add(change.name, row);
      }
      if (reason) this.skipped.push({ path: change.name + (row.now?.kind === 'd' ? '/' : ''), reason });
      await pause();
    }
  }

  /** Empty for what goes without saying. */
  async #objection({ path, name, base, now }: SessionChange): Promise<string | undefined> {
    const parts = name.split('/');
    if (parts.includes('.git')) {
      this.#hasCommits ||= /(^|\/)\.git\/refs\/heads\//.test(name);
      return '';
    }
    if (parts.some(isGitFolder)) return 'would be in `.git` on some systems';
    const odd = process.platform === 'win32' ? /^\.{0,2}$|[\0\\:]/ : /^\.{0,2}$|\0/;
    if (!name.isWellFormed() || parts.some((part) => odd.test(part) || part.startsWith('.pymcp')))
      return 'has a name that the host cannot take';
    if (now?.kind === 'p') return 'is a pipe';
    if (now?.kind === 'l' && !(linkStaysInside(parts, now.content) && !now.content.split('/').some(isGitFolder)))
      return 'is a link that leads outside, or into `.git`';
    if (base) return (await this.#isStoredOverReal(path, base, now)) ? STORED_FORM : undefined;
    if (chainOf(name).some(hasCredentialName)) return CREDENTIAL;
    const isFolder = now?.kind === 'd';
    if (isFolder && (GENERATED.has(nameOf(path)) || this.found.rows.has(`${path}/${ENVIRONMENT_MARK}`))) return '';
    return path !== this.root && (await this.#rulesIn(parentOf(path))).ignores(path, isFolder) ? 'ignored' : undefined;
  }

  async #isStoredOverReal(path: string, base: Version, now: Version | undefined): Promise<boolean> {
    if (base.kind !== 'f' || now?.kind !== 'f' || !mayBeStoredForm(now.size, base.size)) return false;
    const request = { path: `/workspace/${path}` as GuardedPath, offset: 0, length: 1024 };
    if (!isStoredForm((await this.#sandbox.request('read', request)).body)) return false;
    const old = base.size <= TEXT_BYTES && (await this.#read(base));
    return !old || !isStoredForm(old);
  }

  async #rulesIn(folder: string): Promise<IgnoreRules> {
    let rules = this.#rules.get(folder);
    if (!rules) {
      const path = `/workspace/${joined(folder, IGNORE_FILE)}` as GuardedPath;
      const read = this.#sandbox.request('read', { path, offset: 0, length: IGNORE_FILE_BYTES });
      const own = await read.catch((error: unknown) =>
        hasCode(error, 'sandbox_lost') ? Promise.reject(error) : undefined,
      );
      rules = (folder === this.root ? new IgnoreRules() : await this.#rulesIn(parentOf(folder))).with(
        folder,
        own?.body,
      );
      this.#rules.set(folder, rules);
    }
    return rules;
  }

  /** Python's text mode reads CRLF as LF, and writes it back so. */
  async #add(change: SessionChange): Promise<void> {
    const { base, now, name } = change;
    const old =
      base?.kind === 'f' &&
      now?.kind === 'f' &&
      Math.max(base.size, now.size) <= TEXT_BYTES &&
      (await this.#read(base));
    const before = old ? lineEndsOf(old) : undefined;
    if (now && (before === 'CRLF' || before === 'mixed')) {
      const written = await buffer(this.content(change));
      if (lineEndsOf(written) === 'LF' && before === 'mixed') this.#mixed.push(name);
      else if (lineEndsOf(written) === 'LF') {
        const bytes = withCrlf(written);
        Object.assign(change, { asWritten: now, now: { ...now, size: bytes.length, content: digestsOf(bytes) } });
        this.#lineEnds.push(name);
      }
    }
    if (!isSame(base, change.now)) this.changes.push(change);
  }

  async #read(version: Version): Promise<Buffer | undefined> {
    if (version.kind === 'l') return Buffer.from(version.content);
    return buffer(contentOf(this.#sandbox, version)).catch((error: unknown) =>
      hasCode(error, 'history_damaged') ? undefined : Promise.reject(error),
    );
  }
}
