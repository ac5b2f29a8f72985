import { buffer } from 'node:stream/consumers';
import { hasCode, PymcpError } from '../../base/errors.ts';
import { listed, MB } from '../../base/text.ts';
import { timeSlices } from '../../base/time-slices.ts';
import { ignore } from '../../base/waiting.ts';
import { fieldsOf } from '../../shares/git.ts';
import { linkStaysInside } from '../../fs-guard/archive-names.ts';
import { type GuardedPath, shownPath } from '../../fs-guard/path.ts';
import { compare, type Comparison, contentOf, type Row } from '../../sandbox/baseline.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import { hasCredentialName } from '../../shares/credentials.ts';
import { ENVIRONMENT_MARK, isGenerated } from '../../shares/generated.ts';
import { CREDENTIAL, type Skipped } from '../../shares/host-entry.ts';
import { lineEndsOf, withCrlf, withLf } from '../../shares/line-ends.ts';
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
import { IGNORED } from '../../shares/selection.ts';
import { digestsOf, isExecutable, isSame, type Entry } from '../../shares/entry.ts';
import type { Call } from '../call.ts';
import { gitIn } from './commits.ts';
import { findOrigin, type Origin } from './destination.ts';
import { HostSide } from './host-side.ts';
import { Destinations } from './moves.ts';
import { bringsStoredForm, STORED_FORM } from './stored-forms.ts';

/** One path of the workspace that differs from its baseline. */
export interface SessionChange extends Row {
  path: string;
  /** From the import's root. For a file that was imported alone, its name. */
  name: string;
  /** The session's version, where `now` is that with the baseline's line ends put back. */
  asWritten?: Entry;
  /** The git filter that the host has for it. */
  filter?: string;
}

const TEXT_BYTES = 8 * MB;

/** What a session has changed since an import or upload, and may give back. */
export class SessionChanges {
  readonly found: Comparison;
  readonly root: string;
  /** Undefined for an upload, or if the folder is not there for this caller. */
  readonly origin: Origin | undefined;
  changes: SessionChange[] = [];
  readonly skipped: Skipped[] = [];
  readonly #sandbox: Sandbox;
  readonly #session: string | undefined;
  readonly #keptCrlf: string[] = [];
  readonly #nowLf: string[] = [];
  readonly #moved: string[] = [];
  /** What the session has written, and the host will not get. */
  readonly #staying = new Destinations();
  /** The repositories in which the session has made a commit or a branch. */
  readonly #committedIn = new Set<string>();
  #ignoresNothing = false;

  private constructor(call: Call, sandbox: Sandbox, found: Comparison, stateDir: string) {
    [this.#session, this.#sandbox, this.found, this.root] = [call.opened?.name, sandbox, found, found.root ?? ''];
    this.origin = findOrigin(call, found, stateDir);
  }

  static async under(call: Call, path: GuardedPath, stateDir: string): Promise<SessionChanges> {
    const sandbox = await call.sandbox();
    const found = await compare(sandbox, path);
    const { root, rows, top, inner } = found;
    if (root === null || (root !== '' && !rows.get(root)?.now) || (top !== '' && !rows.has(top)))
      throw new PymcpError(
        'not_imported',
        `${shownPath(path)} is not there, or is no part of an import.${inner.length > 0 ? ` These are imports: ${listed(inner)}.` : ''}`,
      );
    const all = new SessionChanges(call, sandbox, found, stateDir);
    using host = await HostSide.open(sandbox, found, all.origin, stateDir);
    await all.#gather(host);
    await all.#protect(host);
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
      [
        this.#keptCrlf,
        'The session edited these and wrote them with LF, and they keep their CRLF. To change line ends, do that in a call with no other edit to the file',
      ],
      [this.#nowLf, 'Line ends change to LF in'],
      [this.found.inner, 'These are imports of their own, and are left out'],
    ];
    return [
      ...said.filter(([paths]) => paths.length > 0).map(([paths, words]) => `${words}: ${listed(paths)}.`),
      ...(this.#ignoresNothing ? ['The host has no git, so ignore files were not applied to new files.'] : []),
      ...[...this.#committedIn].map(
        (folder) =>
          `This brings no commits: their changes arrive as uncommitted edits. To get the commits instead, the user runs \`pymcp diff --commits ${this.#session}:${folder} | git am\`, after \`pymcp apply --revert\` if the edits were applied.`,
      ),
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

  async #gather(host: HostSide): Promise<void> {
    const { rows, top } = this.found;
    const [left, pause] = [new Set<string>(), timeSlices()];
    // Above `top`, only the new folders that lead to it.
    const isWanted = (path: string, { base, now }: Row): boolean =>
      isInside(path, top) || (isInside(path, this.root) && !base && now?.kind === 'd');
    const differing = [...rows].filter(([path, row]) => !isSame(row.base, row.now) && isWanted(path, row));
    for (const [path, row] of differing.sort(([a], [b]) => inWalkOrder(a, b))) {
      const change = { ...row, path, name: relativeTo(this.root, path) || nameOf(path) };
      const [, repository] = /^(.*?)\/?\.git\/(HEAD$|refs\/heads\/|reftable\/)/.exec(path) ?? [];
      if (repository !== undefined && rows.get(joined(repository, '.git'))?.base) this.#committedIn.add(repository);
      const reason = left.has(parentOf(path)) ? '' : await this.#objection(change, host);
      if (reason === undefined) await this.#add(change);
      else {
        left.add(path);
        this.#staying.add(change.name, row);
      }
      if (reason) this.skipped.push({ path: change.name + (row.now?.kind === 'd' ? '/' : ''), reason });
      await pause();
    }
  }

  /** Leaves out what would harm a file of the host's. */
  async #protect(host: HostSide): Promise<void> {
    const files = this.changes.filter(({ base, now }) => base?.kind === 'f' || now?.kind === 'f');
    const filters = await host.attribute(
      'filter',
      files.map(({ path }) => path),
    );
    const [secret, stored, pause] = [new Set<SessionChange>(), new Set<SessionChange>(), timeSlices()];
    const moving = new Set(files.map(({ base, now }) => !now && base?.content));
    for (const change of this.changes) {
      change.filter = filters.get(change.path);
      const isMoved = !change.base && moving.has(change.now?.content);
      if (await host.guards(change.path)) secret.add(change);
      else if (!isMoved && (await bringsStoredForm(this.#sandbox, host, change))) stored.add(change);
      await pause();
    }
    this.leaveOut(secret, CREDENTIAL);
    this.leaveOut(stored, STORED_FORM);
    await this.#keepSparse();
  }

  /** A sparse checkout that the session has narrowed removes files, which git does not count as deleted. */
  async #keepSparse(): Promise<void> {
    const row = this.found.rows.get(joined(this.root, '.git/info/sparse-checkout'));
    const isNarrowed = this.found.top === this.root ? row && !isSame(row.base, row.now) : true;
    if (!isNarrowed || this.changes.every(({ now }) => now)) return;
    const listing = await gitIn(this.#sandbox, this.root)(['ls-files', '-z', '-t']).catch(ignore);
    const absent = new Set(
      fieldsOf(listing || Buffer.alloc(0)).flatMap((line) => (line.startsWith('S ') ? chainOf(line.slice(2)) : [])),
    );
    this.leaveOut(
      new Set(this.changes.filter(({ name, now }) => !now && absent.has(name))),
      "is outside the session's sparse checkout",
    );
  }

  /** Empty for what goes without saying. */
  async #objection({ path, name, base, now }: SessionChange, host: HostSide): Promise<string | undefined> {
    const parts = name.split('/');
    if (parts.includes('.git')) return '';
    if (parts.some(isGitFolder)) return 'would be in `.git` on some systems';
    const odd = process.platform === 'win32' ? /^\.{0,2}$|[\0\\:]/ : /^\.{0,2}$|\0/;
    if (!name.isWellFormed() || parts.some((part) => odd.test(part) || part.startsWith('.pymcp')))
      return 'has a name that the host cannot take';
    if (now?.kind === 'p') return 'is a pipe';
    if (now?.kind === 'l' && !(linkStaysInside(parts, now.content) && !now.content.split('/').some(isGitFolder)))
      return 'is a link that leads outside, or into `.git`';
    if (base) return undefined;
    if (chainOf(name).some(hasCredentialName)) return CREDENTIAL;
    const isFolder = now?.kind === 'd';
    if (isFolder && (isGenerated(nameOf(path)) || this.found.rows.has(`${path}/${ENVIRONMENT_MARK}`))) return '';
    this.#ignoresNothing = !host.hasGit;
    return path !== this.root && (await host.ignores(path, isFolder)) ? IGNORED : undefined;
  }

  /** Python's text mode reads CRLF as LF, and writes it back so. That is undone, unless it was meant. */
  async #add(change: SessionChange): Promise<void> {
    const { base, now, name } = change;
    const old =
      base?.kind === 'f' &&
      now?.kind === 'f' &&
      Math.max(base.size, now.size) <= TEXT_BYTES &&
      (await this.#read(base));
    const before = old ? lineEndsOf(old) : undefined;
    const written = (before === 'CRLF' || before === 'mixed') && (await buffer(this.content(change)));
    if (now && old && written && lineEndsOf(written) === 'LF') {
      if (before === 'mixed' || (await this.#meansLf(old, written))) this.#nowLf.push(name);
      else {
        const bytes = withCrlf(written);
        Object.assign(change, { asWritten: now, now: { ...now, size: bytes.length, content: digestsOf(bytes) } });
        this.#keptCrlf.push(name);
      }
    }
    if (!isSame(base, change.now)) this.changes.push(change);
  }

  /** A script runs only with LF. Otherwise some call has to have changed the line ends alone, which the history shows. */
  async #meansLf(old: Buffer, written: Buffer): Promise<boolean> {
    const converted = withLf(old);
    if (written.equals(converted) || written.toString('latin1', 0, 2) === '#!') return true;
    return !!(await this.#read({ kind: 'f', mode: 0, size: converted.length, content: digestsOf(converted) }));
  }

  async #read(version: Entry): Promise<Buffer | undefined> {
    if (version.kind === 'l') return Buffer.from(version.content);
    return buffer(contentOf(this.#sandbox, version)).catch((error: unknown) =>
      hasCode(error, 'history_damaged') ? undefined : Promise.reject(error),
    );
  }
}
