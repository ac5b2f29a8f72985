import * as fs from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { attempt, messageOf, PymcpError } from '../base/errors.ts';
import { namesIn, randomName, readTextIfThere, syncFolder, writeDurably } from '../base/files.ts';
import { DAY_MS, parseStored, retentionOf } from '../base/stored.ts';
import { listed } from '../base/text.ts';
import { changedMeanwhile, HostTree } from './host-tree.ts';
import { joined, parentOf } from './paths.ts';
import { digestsOf, isSame, type Entry } from './entry.ts';

/** One path of the share. A folder is only made or removed, never put in the place of something. */
export interface Step {
  path: string;
  before?: Entry;
  after?: Entry;
}

export interface Applied {
  principal: string;
  session: string;
  /** The import's path in the workspace, and in the share. */
  root: string;
  source: string;
  share: string;
  /** A folder of the share, in which files are made before they are renamed into place. */
  near: string;
  steps: Step[];
  retention_days?: number;
}

export type Content = (step: Step) => AsyncIterable<Buffer> | Iterable<Buffer>;

const FORMAT = 1;
const KEPT_FOR_EACH_SESSION = 20;
/** In `pending`, in place of a server: nobody is at work on it, and anyone may try to take it back. */
const NOBODY = 'nobody';

/**
 * Changes to a share, all or nothing. What they replace is copied to the state folder first, with a record. While that has
 * a `pending` mark whose server has gone, the changes are taken back.
 */
export class WriteBacks {
  readonly #folder: string;
  readonly #server: string;

  constructor(stateDir: string, server: string) {
    this.#folder = join(stateDir, 'applied');
    this.#server = server;
  }

  async apply(applied: Applied, content: Content): Promise<void> {
    const id = `${Date.now()}-${randomName(4)}`;
    using tree = new HostTree(applied.share);
    this.#requireWhole(applied);
    writeDurably(this.#path(id, 'pending'), this.#server);
    writeDurably(this.#path(id, 'record.json'), JSON.stringify({ format: FORMAT, ...applied }));
    const staging = stagingOf(applied, id);
    let done = 0;
    try {
      fs.mkdirSync(tree.at(staging), 0o700);
      const stamps: string[] = [];
      for (const [index, step] of applied.steps.entries()) {
        const { path, before, after } = step;
        const old = before && tree.stat(path);
        stamps.push(stampOf(old));
        if (before?.kind === 'f' && (await save(this.#path(id, `${index}`), tree.read(path), tree)) !== before.content)
          throw changedMeanwhile(path);
        if (after && after.kind !== 'd') await stage(tree, `${staging}/${index}`, after, content(step), old);
      }
      syncFolder(join(this.#folder, id));
      // With no pause, so that only a kill can come between two steps.
      const gone = new Set<string>();
      for (const [index, { path, before, after }] of applied.steps.entries()) {
        if (before?.kind !== 'd' && stampOf(tree.stat(path)) !== (gone.has(path) ? '' : stamps[index]))
          throw changedMeanwhile(path);
        put(tree, path, before, after, `${staging}/${index}`);
        gone.add(path);
        done++;
      }
      fs.rmdirSync(tree.at(staging));
      tree.sync(foldersOf(applied));
      fs.rmSync(this.#path(id, 'pending'));
      syncFolder(join(this.#folder, id));
    } catch (error) {
      const left = await this.#takeBackOrSay(
        id,
        { ...applied, steps: applied.steps.slice(0, done) },
        `Applying failed (${causeOf(error)}), and so did taking it back`,
      );
      if (left.length === 0) throw error;
      const message = `Applying failed (${causeOf(error)}), and was taken back, but for what the host had changed again: ${listed(left)}.`;
      throw new PymcpError('conflict', message, this.#whereKept(id));
    }
    try {
      for (const old of this.of(applied.principal, applied.session).slice(KEPT_FOR_EACH_SESSION)) this.#remove(old.id);
    } catch {
      // The host has the changes. Old records go with the next, or at the end of their retention.
    }
  }

  /** Those whose record cannot be read. */
  damaged(): string[] {
    return namesIn(this.#folder).filter((id) => fs.existsSync(this.#path(id, 'record.json')) && !this.#record(id));
  }

  /** Newest first. */
  of(principal: string, session: string): (Applied & { id: string })[] {
    return namesIn(this.#folder)
      .sort()
      .reverse()
      .flatMap((id) => {
        const applied = this.#record(id);
        return applied?.principal === principal && applied.session === session ? { ...applied, id } : [];
      });
  }

  /** Returns the files that could not be put back, whose copies stay. */
  revert(applied: Applied & { id: string }): Promise<string[]> {
    writeDurably(this.#path(applied.id, 'pending'), this.#server);
    return this.#takeBackOrSay(applied.id, applied, 'Taking back changes failed');
  }

  /** Takes back what was begun and not finished, and says what came of each. Records past their retention go. */
  async recover(isAlive: (server: string) => Promise<boolean>, retentionDays: number): Promise<string[]> {
    const said: string[] = [];
    for (const id of namesIn(this.#folder).filter((name) => /^\d+-\w+$/.test(name))) {
      const server = readTextIfThere(this.#path(id, 'pending'));
      if (server !== undefined && server !== NOBODY && (await isAlive(server))) continue;
      const [applied, age] = [this.#record(id), Date.now() - Number.parseInt(id, 10)];
      if (server === undefined) {
        if (age > retentionOf(applied, retentionDays) * DAY_MS) this.#remove(id);
      } else if (applied) {
        const taken = `Unfinished changes to ${join(applied.share, applied.source)} were taken back.`;
        said.push(await this.revert({ ...applied, id }).then(() => taken, messageOf));
      } else if (namesIn(join(this.#folder, id)).some((name) => /^\d+$|\.json$/.test(name)))
        said.push(
          `Unfinished changes to a share cannot be taken back, as their record cannot be read. ${this.#whereKept(id)}`,
        );
      else this.#remove(id);
    }
    return said;
  }

  /** A later attempt to take back half of an earlier change would undo a part of this one. */
  #requireWhole({ share, steps }: Applied): void {
    const paths = new Set(steps.map(({ path }) => path));
    for (const id of namesIn(this.#folder)) {
      const stuck =
        fs.existsSync(this.#path(id, 'pending')) && readTextIfThere(this.#path(id, 'pending')) === NOBODY
          ? this.#record(id)
          : undefined;
      if (stuck?.share === share && stuck.steps.some(({ path }) => paths.has(path)))
        throw new PymcpError(
          'io_error',
          `Nothing was applied: the host still has a part of earlier changes to these files, which could not be taken back.`,
          `Ask the user to check that folder. ${this.#whereKept(id)} Deleting that accepts the host as it is.`,
        );
    }
  }

  /** If it fails, the error says what the host has now. */
  async #takeBackOrSay(id: string, applied: Applied, what: string): Promise<string[]> {
    try {
      return await this.#takeBack(id, applied);
    } catch (error) {
      const changed = await stillChanged(applied).then(
        (paths) => listed(paths) || 'none',
        () => 'it cannot be told which',
      );
      try {
        writeDurably(this.#path(id, 'pending'), NOBODY);
      } catch {
        // It then waits for this server's end.
      }
      throw new PymcpError(
        'io_error',
        `${what} (${causeOf(error)}). In the host's ${applied.share}, these are not as they were before: ${changed}.`,
        `Ask the user to check that folder. The next apply or start tries again. ${this.#whereKept(id)}`,
      );
    }
  }

  #whereKept(id: string): string {
    return `The earlier versions are in the state folder, in applied/${id}.`;
  }

  /** It can be run again. A file that someone has changed since stays as it is. */
  async #takeBack(id: string, applied: Applied): Promise<string[]> {
    using tree = new HostTree(applied.share);
    const [staging, left] = [stagingOf(applied, id), [] as string[]];
    const isFolder = (path: string): boolean => tree.stat(path)?.isDirectory() ?? false;
    if (!tree.stat(staging) && isFolder(applied.near)) fs.mkdirSync(tree.at(staging), 0o700);
    for (const [index, { path, before, after }] of [...applied.steps.entries()].reverse()) {
      const now = await tree.versionOf(path);
      if (!isSame(now, after) || !isFolder(parentOf(path))) {
        if (before?.kind === 'f' && !isSame(now, before)) left.push(path);
        continue;
      }
      const temporary = `${staging}/old-${randomName(4)}`;
      const kept =
        before?.kind === 'f' ? fs.createReadStream(this.#path(id, `${index}`), { highWaterMark: 1 << 20 }) : [];
      if (before && before.kind !== 'd') await stage(tree, temporary, before, kept, tree.stat(path));
      put(tree, path, after, before, temporary);
    }
    if (tree.stat(staging)) fs.rmSync(tree.at(staging), { recursive: true });
    tree.sync(foldersOf(applied));
    if (left.length === 0) this.#remove(id);
    else {
      fs.renameSync(this.#path(id, 'record.json'), this.#path(id, 'left.json'));
      fs.rmSync(this.#path(id, 'pending'));
    }
    return left;
  }

  /** Undefined also if it is damaged, or a later release's. Neither may stand in the way of the others. */
  #record(id: string): Applied | undefined {
    try {
      const applied = parseStored<Applied>(readTextIfThere(this.#path(id, 'record.json')) ?? '', FORMAT, 'The record');
      return typeof applied.share === 'string' && applied.steps.every(({ path }) => typeof path === 'string')
        ? applied
        : undefined;
    } catch {
      return undefined;
    }
  }

  /** The record first, as a record without its copies could not be taken back. */
  #remove(id: string): void {
    fs.rmSync(this.#path(id, 'record.json'), { force: true });
    fs.rmSync(join(this.#folder, id), { recursive: true, force: true });
  }

  #path(id: string, name: string): string {
    return join(this.#folder, id, name);
  }
}

/** Without the paths of a system call's message, which are of this process's descriptors. */
function causeOf(error: unknown): string {
  return messageOf(error).replace(error instanceof PymcpError ? /\.$/ : /,.*/s, '');
}

async function stillChanged({ share, steps }: Applied): Promise<string[]> {
  using tree = new HostTree(share);
  const changed = [];
  for (const [path, before] of new Map(steps.toReversed().map((step) => [step.path, step.before])))
    if (!isSame(await tree.versionOf(path), before)) changed.push(path);
  return changed.sort();
}

function foldersOf({ near, steps }: Applied): string[] {
  return [near, ...steps.map(({ path }) => parentOf(path))];
}

function stagingOf({ near }: Applied, id: string): string {
  return joined(near, `.pymcp-apply-${id}`);
}

function stampOf(found: fs.Stats | undefined): string {
  return found ? `${found.ino} ${found.size} ${found.mtimeMs} ${found.mode}` : '';
}

/** Returns the digests of what it wrote, once that is on the disk. */
async function save(path: string, chunks: ReturnType<Content>, { pause }: HostTree): Promise<string> {
  const fd = fs.openSync(path, 'wx', 0o600);
  let digests = '';
  try {
    for await (const chunk of chunks) {
      fs.writeFileSync(fd, chunk);
      digests += digestsOf(chunk);
      await pause();
    }
    await promisify(fs.fsync)(fd);
  } finally {
    fs.closeSync(fd);
  }
  return digests;
}

async function stage(
  tree: HostTree,
  path: string,
  version: Entry,
  chunks: ReturnType<Content>,
  like?: fs.Stats,
): Promise<void> {
  if (version.kind === 'l') return fs.symlinkSync(version.content, tree.at(path));
  if ((await save(tree.at(path), chunks, tree)) !== version.content) throw changedMeanwhile(path);
  fs.chmodSync(tree.at(path), version.mode);
  keepOwner(tree, path, like);
}

/** A server that is root leaves files with those whose they were, or whose the share is. */
function keepOwner(tree: HostTree, path: string, like = fs.statSync(tree.root)): void {
  attempt(() => fs.lchownSync(tree.at(path), like.uid, like.gid), 'EPERM', 'EINVAL');
}

function put(tree: HostTree, path: string, from: Entry | undefined, to: Entry | undefined, staged: string): void {
  if (to?.kind === 'd') {
    fs.mkdirSync(tree.at(path), to.mode);
    keepOwner(tree, path);
  } else if (to) {
    using beside = new HostTree(tree.root);
    fs.renameSync(beside.at(staged), tree.at(path));
  } else if (from?.kind !== 'd') {
    fs.unlinkSync(tree.at(path));
  } else if (tree.list(path).length === 0) {
    // One that holds what was never imported stays.
    fs.rmdirSync(tree.at(path));
    tree.forget();
  }
}
