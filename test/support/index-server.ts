import type { IncomingMessage, ServerResponse } from 'node:http';
import { sha256 } from '../../src/base/text.ts';
import type { Distribution } from './distributions.ts';
import { type Certificate, type Listening, listen } from './servers.ts';

export interface IndexOptions {
  form?: 'html' | 'json';
  login?: string;
  tls?: Certificate;
  address?: string;
  /** Lets its pages be cached. */
  lasting?: boolean;
  /** The status for a project that it lacks, and for a wrong login. */
  absent?: number;
  refusal?: number;
}

/** A simple index with relative links, redirects to its files, and metadata files. */
export class TestIndex {
  readonly requests: string[] = [];
  /** Statuses to answer with first, one for each request. */
  failures: number[] = [];
  down = false;
  /** Answers no request for a file whose name starts with this. */
  stalls: string | undefined;
  listening!: Listening;
  readonly #files: Distribution[];
  readonly #options: IndexOptions;

  private constructor(files: Distribution[], options: IndexOptions) {
    this.#files = files;
    this.#options = options;
  }

  static async start(files: Distribution[], options: IndexOptions = {}): Promise<TestIndex> {
    const index = new TestIndex(files, options);
    index.listening = await listen(
      (request, response) => void index.#answer(request, response),
      options.tls,
      options.address,
    );
    return index;
  }

  get url(): string {
    const { login } = this.#options;
    return `${this.listening.url.replace('//', login ? `//${login}@` : '//')}/simple`;
  }

  #answer(request: IncomingMessage, response: ServerResponse): unknown {
    const [, area, name = ''] = (request.url ?? '').split('/');
    const { login } = this.#options;
    this.requests.push(request.url ?? '');
    const failure = this.down ? 503 : this.failures.shift();
    if (failure) return response.writeHead(failure).end();
    if (login && request.headers.authorization !== `Basic ${btoa(login)}`)
      return response.writeHead(this.#options.refusal ?? 401).end();
    if (request.url === '/simple/') return response.end();
    if (area === 'moved') return response.writeHead(302, { location: `/files/${name}` }).end();
    if (area === 'simple')
      return this.#page(
        this.#files.filter((file) => file.name === name),
        response,
      );
    const file = this.#files.find(({ filename }) => filename === name.replace(/\.metadata$/, ''));
    if (!file) return response.writeHead(404).end();
    if (name.endsWith('.metadata')) return response.end(file.metadata);
    return (this.stalls && name.startsWith(this.stalls)) || response.end(file.content);
  }

  #page(files: Distribution[], response: ServerResponse): unknown {
    if (files.length === 0) return response.writeHead(this.#options.absent ?? 404).end();
    if (!this.#options.lasting) response.setHeader('cache-control', 'no-cache');
    const listed = files.map(({ filename, content, hash, metadata, yanked = false }) => ({
      filename,
      url: `../../moved/${filename}`,
      hashes: { sha256: hash ?? sha256(content) },
      'core-metadata': metadata ? { sha256: sha256(metadata) } : false,
      yanked,
    }));
    if (this.#options.form === 'json') {
      return response
        .setHeader('content-type', 'application/vnd.pypi.simple.v1+json')
        .end(JSON.stringify({ files: listed }));
    }
    const links = listed.map(
      (file) =>
        `<a href="${file.url}#sha256=${file.hashes.sha256}"${file.yanked ? ' data-yanked' : ''}>${file.filename}</a>`,
    );
    return response.setHeader('content-type', 'text/html').end(links.join('<br>'));
  }
}
