import type { FileHandle } from 'node:fs/promises';
import { join } from 'node:path';
import { createGunzip } from 'node:zlib';
import { messageOf, PymcpError } from '../base/errors.ts';
import { MB, sha256 } from '../base/text.ts';
import { ignore } from '../base/waiting.ts';
import type { Settings } from '../policy/settings.ts';
import type { Secrets } from '../telemetry/secrets.ts';
import { FileCache } from './file-cache.ts';
import { type HostNetwork, noIndexError, readHostNetwork } from './host-settings.ts';
import { ACCEPT, type ListedFile, parsePage } from './simple-api.ts';
import { hasLogin, Upstream, UpstreamError, type UpstreamResponse } from './upstream.ts';

export interface Listing {
  index: URL;
  files: ListedFile[];
  /** Set if upstream failed and this is an earlier answer. */
  staleBecause?: string;
  /** Set if this is a recent answer, and upstream was not asked. */
  unasked?: boolean;
  /** The hosts of earlier indexes that answered 403 and do not say why. */
  refusedBy?: string[];
}

interface StoredPage {
  freshUntil: number;
  files: ListedFile[];
}

const MAX_PAGE_BYTES = 64 * MB;
const MAX_FRESH_SECS = 600;
const USUAL_FRESH_SECS = 60;
const MACHINES = ['x86_64', 'aarch64'];

/** Whether CPython on Linux can use the file. The others are most of a long page. */
export function suits(filename: string, machines: string[]): boolean {
  const [, pythons = '', platforms] = /-([^-]+)-[^-]+-([^-]+)\.whl$/.exec(filename) ?? [];
  const isOurs = (tag: string): boolean =>
    tag === 'any' || (/^(many|musl)?linux/.test(tag) && machines.some((machine) => tag.endsWith(`_${machine}`)));
  return platforms === undefined || (/(^|\.)(cp|py)\d/.test(pythons) && platforms.split('.').some(isOurs));
}

/** The sandbox that an install is for. */
export interface Destination {
  /** The index of the image's pip. */
  imageDefault: () => Promise<string | undefined>;
  /** As `uname -m` has it. */
  machine: string;
}

/** The upstream indexes, behind a cache. */
export class PackageIndex {
  readonly #network: HostNetwork;
  readonly #upstream: Upstream;
  readonly #cache: FileCache;

  constructor(settings: Settings, secrets: Secrets) {
    this.#network = readHostNetwork(settings);
    this.#upstream = new Upstream(this.#network);
    this.#cache = new FileCache(join(settings.stateDir, 'cache', 'packages'), settings.packages.cache_mb * MB);
    const { index, extraIndexes, httpProxy, httpsProxy } = this.#network;
    for (const url of [index, ...extraIndexes, httpProxy, httpsProxy]) secrets.addFromUrl(url);
  }

  /** From the first index that has the project, so that a public namesake never stands in for a private one. */
  async list(
    project: string,
    { imageDefault, machine }: Destination,
    anew: boolean,
    signal: AbortSignal,
  ): Promise<Listing | undefined> {
    if (this.#network.noIndex) throw noIndexError();
    const main = this.#network.index ?? (await imageDefault());
    if (!main)
      throw new PymcpError(
        'index_unavailable',
        'Neither the host nor the image names a package index',
        'Set PYMCP_INDEX_URL.',
      );
    const refusedBy: string[] = [];
    for (const address of [...this.#network.extraIndexes, main]) {
      const index = new URL(address);
      index.pathname = index.pathname.replace(/\/*$/, '/');
      const listing = await this.#page(index, project, { anew, isExtra: address !== main }, signal);
      const files = listing.files.filter(({ filename }) => suits(filename, [machine]));
      if (files.length > 0) return { ...listing, files, refusedBy };
      refusedBy.push(...(listing.refusedBy ?? []));
    }
    return undefined;
  }

  async fetch(
    index: URL,
    file: Pick<ListedFile, 'url' | 'digest'>,
    maxBytes: number,
    signal: AbortSignal,
  ): Promise<FileHandle> {
    const key = file.digest?.algorithm === 'sha256' ? file.digest.hex : sha256(`${file.url} ${file.digest?.hex}`);
    const cached = await this.#cache.open(key);
    if (cached) return cached;
    const { body } = await this.#upstream.get(file.url, { index, signal });
    return this.#cache.add(key, body, { digest: file.digest, maxBytes });
  }

  async #page(
    index: URL,
    project: string,
    { anew, isExtra }: { anew: boolean; isExtra: boolean },
    signal: AbortSignal,
  ): Promise<Listing> {
    const address = `${index.origin}${index.pathname}${project}/`;
    const key = `page-${sha256(address)}`;
    const stored = await this.#stored(key);
    if (stored && !anew && stored.freshUntil > Date.now()) return { index, files: stored.files, unasked: true };
    try {
      const answer = await this.#upstream.get(address, {
        index,
        signal,
        headers: { accept: ACCEPT, 'accept-encoding': 'gzip' },
      });
      const files = parsePage(await textOf(answer), answer.header('content-type'), answer.url).filter((file) =>
        suits(file.filename, MACHINES),
      );
      const control = answer.header('cache-control');
      const freshSecs = /no-cache|no-store/.test(control)
        ? 0
        : Math.min(MAX_FRESH_SECS, Number(/max-age=(\d+)/.exec(control)?.[1] ?? USUAL_FRESH_SECS));
      const page: StoredPage = { freshUntil: Date.now() + freshSecs * 1000, files };
      await this.#cache
        .add(key, [Buffer.from(JSON.stringify(page))], { maxBytes: Infinity })
        .then((file) => file.close(), ignore);
      return { index, files };
    } catch (error) {
      const status = error instanceof UpstreamError ? error.status : undefined;
      if (status === 404 || status === 410) return { index, files: [] };
      if (status === 403 && isExtra && !stored?.files.length) {
        if (await this.#admitsUs(index, signal)) return { index, files: [] };
        if (!hasLogin(index)) return { index, files: [], refusedBy: [index.host] };
      }
      const isDown = status === undefined || status === 429 || status >= 500;
      if (stored && isDown) return { index, files: stored.files, staleBecause: messageOf(error) };
      throw error instanceof UpstreamError ? error : new UpstreamError(`${index.host} sent a page that cannot be read`);
    }
  }

  /**
   * An index on a storage bucket, such as PyTorch's, answers 403 for a project that it lacks. A private one answers so
   * to a login that has expired, and a public namesake must not then stand in.
   */
  async #admitsUs(index: URL, signal: AbortSignal): Promise<boolean> {
    const root = await this.#upstream.get(index.href, { signal }).catch(() => undefined);
    root?.body.on('error', ignore).destroy();
    return root !== undefined;
  }

  async #stored(key: string): Promise<StoredPage | undefined> {
    const file = await this.#cache.open(key);
    try {
      return file && (JSON.parse(await file.readFile('utf8')) as StoredPage);
    } catch {
      return undefined;
    } finally {
      await file?.close();
    }
  }
}

async function textOf({ body, header }: UpstreamResponse): Promise<string> {
  const content = header('content-encoding') === 'gzip' ? body.pipe(createGunzip()) : body;
  body.on('error', (error) => content.destroy(error));
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of content as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_PAGE_BYTES) throw new UpstreamError('a page of the index is too large', 413);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}
