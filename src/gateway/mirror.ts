import { timingSafeEqual } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '../base/errors.ts';
import { randomName } from '../base/files.ts';
import { sha256 } from '../base/text.ts';
import { unescapePart } from '../telemetry/secrets.ts';
import { normalName, type PackageRules } from '../policy/package-rules.ts';
import type { Destination, Listing, PackageIndex } from './package-index.ts';
import { type ListedFile, renderPage } from './simple-api.ts';

export interface MirrorOptions extends Destination {
  index: PackageIndex;
  rules: PackageRules;
  maxFileBytes: number;
  /** The sandbox's, such as `cp313`. */
  abi: string;
}

const MAX_REQUESTS = 5000;
const MAX_PROJECTS = 1000;
const WHEEL_ABI = /-(cp\d+[a-z]*)-[^-]+\.whl$/;

/** `/simple/PROJECT/` or `/simple/PROJECT/FILE`. Nothing else is served. */
export function parseMirrorPath(path: string): { project: string; filename: string } | undefined {
  const [, project, filename = ''] =
    /^\/simple\/([a-z0-9](?:[\w.-]{0,126}[a-z0-9])?)\/([\w.+!%-]{0,800})$/i.exec(path) ?? [];
  return project ? { project: normalName(project), filename: unescapePart(filename) } : undefined;
}

/** A read-only simple index for one install. It answers only to its token, and not at all once it is closed. */
export class Mirror {
  readonly token = randomName(16);
  /** What the installer was refused or could not be given, which it reports only as a missing package. */
  readonly denied = new Set<string>();
  readonly failures = new Set<string>();
  readonly notices = new Set<string>();
  readonly withSources = new Set<string>();
  readonly #options: MirrorOptions;
  readonly #listings = new Map<string, Promise<Listing | undefined>>();
  readonly #connections = new Set<Duplex>();
  readonly #closed = new AbortController();
  readonly #server = createServer((request, response) => {
    this.#answer(request, response).catch((error: unknown) => {
      if (response.headersSent) return void response.destroy();
      this.failures.add(
        `${parseMirrorPath(request.url ?? '')?.filename || request.url?.split('/')[2]}: ${messageOf(error)}`,
      );
      // The host has retried already. With a 5xx the installer would do so again.
      response.writeHead(424).end();
    });
  });
  #requests = 0;
  #anew = false;
  #usedRecent = false;

  constructor(options: MirrorOptions) {
    this.#options = options;
    // Each download listens, and a lock file starts dozens at once.
    setMaxListeners(0, this.#closed.signal);
  }

  accept(connection: Duplex): void {
    this.#connections.add(connection.once('close', () => this.#connections.delete(connection)));
    this.#server.emit('connection', connection);
  }

  /** From now on, upstream is asked for each page. Says whether that could change an answer that was given. */
  askAnew(): boolean {
    const matters = this.#usedRecent;
    [this.#anew, this.#usedRecent] = [true, false];
    if (matters) this.#listings.clear();
    return matters;
  }

  close(): void {
    this.#closed.abort();
    for (const connection of this.#connections) connection.destroy();
  }

  async #answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const refuse = (status: number, headers = {}): void =>
      void response.writeHead(status, { ...headers, 'content-length': 0 }).end();
    if (!this.#isAuthorized(request)) return refuse(401, { 'www-authenticate': 'Basic realm="install"' });
    if (request.method !== 'GET' && request.method !== 'HEAD') return refuse(405);
    const asked = parseMirrorPath(request.url ?? '');
    if (!asked) return refuse(404);
    if (++this.#requests > MAX_REQUESTS || this.#listings.size > MAX_PROJECTS)
      throw new Error('the install made too many requests');
    if (!this.#options.rules.isAllowed(asked.project)) {
      if (this.denied.size < 20) this.denied.add(asked.project);
      return refuse(404);
    }
    const listing = await this.#listing(asked.project);
    if (!listing) return refuse(404);
    if (asked.filename === '') {
      response.setHeader('content-type', 'text/html; charset=utf-8');
      const fits = ({ filename }: ListedFile): boolean =>
        (WHEEL_ABI.exec(filename)?.[1] ?? this.#options.abi) === this.#options.abi;
      return void response.end(renderPage(listing.files.filter(fits)));
    }
    const file = listing.files.find(({ filename }) => filename === asked.filename.replace(/\.metadata$/, ''));
    if (!file || (file.filename !== asked.filename && !file.metadata)) return refuse(404);
    // A HEAD asks whether ranges are served. They are not: a file is verified whole.
    if (request.method === 'HEAD') return void response.end();
    const described = {
      url: file.url.replace(/(?=\?)|$/, '.metadata'),
      digest: file.metadata === true ? undefined : file.metadata,
    };
    const { index, maxFileBytes } = this.#options;
    const content = await index.fetch(
      listing.index,
      file.filename === asked.filename ? file : described,
      maxFileBytes,
      this.#closed.signal,
    );
    response.writeHead(200, {
      'content-type': 'application/octet-stream',
      'content-length': (await content.stat()).size,
    });
    await pipeline(content.createReadStream({ start: 0, highWaterMark: 256 << 10 }), response);
  }

  #isAuthorized(request: IncomingMessage): boolean {
    const expected = `Basic ${Buffer.from(`install:${this.token}`).toString('base64')}`;
    return timingSafeEqual(Buffer.from(sha256(request.headers.authorization ?? '')), Buffer.from(sha256(expected)));
  }

  /** Kept for the whole install, so that what was resolved is what gets installed. */
  #listing(project: string): Promise<Listing | undefined> {
    const { index, rules } = this.#options;
    const load = async (): Promise<Listing | undefined> => {
      const listing = await index.list(project, this.#options, this.#anew, this.#closed.signal);
      if (!listing) return undefined;
      this.#usedRecent ||= listing.unasked ?? false;
      if (listing.staleBecause)
        this.notices.add(`The index is down (${listing.staleBecause}), so the host's cache was used.`);
      for (const host of listing.refusedBy ?? [])
        this.notices.add(
          `The extra index ${host} answers 403 and was passed over. If it is private, the host lacks its login.`,
        );
      const wheels = listing.files.filter(({ filename }) => filename.endsWith('.whl'));
      if (wheels.length < listing.files.length) this.withSources.add(project);
      return rules.allowsSourceBuilds() ? listing : { ...listing, files: wheels };
    };
    const listing = this.#listings.get(project) ?? load();
    this.#listings.set(project, listing);
    return listing;
  }
}
