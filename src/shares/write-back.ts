import * as fs from 'node:fs';
import { join } from 'node:path';
import { hasCode } from '../base/errors.ts';
import { namesIn, randomName, readTextIfThere, writeWhole } from '../base/files.ts';
import { parseStored } from '../base/stored.ts';
import { changedMeanwhile, HostTree } from './host-tree.ts';
import { joined, parentOf } from './paths.ts';
import { digestsOf, isSame, type Version } from './version.ts';

/** One path of the share. A folder is only made or removed, never put in the place of something. */
export interface Step {
  path: string;
  before?: Version;
  after?: Version;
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
}

export type Content = (step: Step) => AsyncIterable<Buffer> | Iterable<Buffer>;

const FORMAT = 1;
const KEPT_FOR_EACH_SESSION = 20;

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
    writeWhole(this.#path(id, 'pending'), this.#server);
    writeWhole(this.#path(id, 'record.json'), JSON.stringify({ format: FORMAT, ...applied }));
    const staging = stagingOf(applied, id);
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
      // With no pause, so that only a kill can come between two steps.
      const gone = new Set<string>();
      for (const [index, { path, before, after }] of applied.steps.entries()) {
        if (before?.kind !== 'd' && stampOf(tree.stat(path)) !== (gone.has(path) ? '' : stamps[index]))
          throw changedMeanwhile(path);
        put(tree, path, before, after, `${staging}/${index}`);
        gone.add(path);
      }
      fs.rmdirSync(tree.at(staging));
      fs.rmSync(this.#path(id, 'pending'));
    } catch (error) {
      await this.#takeBack(id, applied);
      throw error;
    }
    for (const old of this.of(applied.principal, applied.session).slice(KEPT_FOR_EACH_SESSION)) this.#remove(old.id);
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
    writeWhole(this.#path(applied.id, 'pending'), this.#server);
    return this.#takeBack(applied.id, applied);
  }

  /** Takes back what a killed server had begun, and returns those. Records from before `oldestMs` go. */
  async recover(isAlive: (server: string) => Promise<boolean>, oldestMs: number): Promise<Applied[]> {
    const [recovered, failures] = [[] as Applied[], [] as unknown[]];
    for (const id of namesIn(this.#folder)) {
      const server = readTextIfThere(this.#path(id, 'pending'));
      if (server === undefined ? Number.parseInt(id, 10) > oldestMs : await isAlive(server)) continue;
      const applied = server === undefined ? undefined : this.#record(id);
      if (!applied) this.#remove(id);
      else
        await this.revert({ ...applied, id }).then(
          () => recovered.push(applied),
          (error: unknown) => failures.push(error),
        );
    }
    if (failures.length > 0) throw failures[0];
    return recovered;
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
    if (left.length === 0) this.#remove(id);
    else {
      fs.renameSync(this.#path(id, 'record.json'), this.#path(id, 'left.json'));
      fs.rmSync(this.#path(id, 'pending'));
    }
    return left;
  }

  #record(id: string): Applied | undefined {
    const text = readTextIfThere(this.#path(id, 'record.json'));
    return text === undefined ? undefined : parseStored<Applied>(text, FORMAT, 'The record of applied changes');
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

function stagingOf({ near }: Applied, id: string): string {
  return joined(near, `.pymcp-apply-${id}`);
}

function stampOf(found: fs.Stats | undefined): string {
  return found ? `${found.ino} ${found.size} ${found.mtimeMs} ${found.mode}` : '';
}

/** Returns the digests of what it wrote. */
async function save(path: string, chunks: ReturnType<Content>, { pause }: HostTree): Promise<string> {
  const fd = fs.openSync(path, 'wx', 0o600);
  let digests = '';
  try {
    for await (const chunk of chunks) {
      fs.writeFileSync(fd, chunk);
      digests += digestsOf(chunk);
      await pause();
    }
  } finally {
    fs.closeSync(fd);
  }
  return digests;
}

async function stage(
  tree: HostTree,
  path: string,
  version: Version,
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
  try {
    fs.lchownSync(tree.at(path), like.uid, like.gid);
  } catch (error) {
    if (!hasCode(error, 'EPERM', 'EINVAL')) throw error;
  }
}

function put(tree: HostTree, path: string, from: Version | undefined, to: Version | undefined, staged: string): void {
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
