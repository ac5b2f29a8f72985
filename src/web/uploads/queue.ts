import type { Picked } from './picked-files.ts';

export interface Upload extends Picked {
  state: 'waiting' | 'sending' | 'done' | 'failed';
  sent: number;
  problem?: string;
  /** Whether sending it again may work. */
  retryable?: boolean;
  /** It has failed only because a file of its name is there. */
  isTaken?: boolean;
  replaces?: boolean;
  destination: Destination;
}

export interface Destination {
  urlOf: (name: string, replaces: boolean) => string;
  headers?: Record<string, string>;
}

const AT_ONCE = 3;
const BUSY = ['rate_limited', 'at_capacity'];

/** Sends files a few at a time. XMLHttpRequest streams one from disk and tells its progress, which fetch does not. */
class UploadQueue {
  uploads: Upload[] = [];
  /** Why the last drop has added nothing. */
  problem = '';
  readonly listeners = new Set<() => void>();
  readonly #waiting: Upload[] = [];
  #sending = 0;

  constructor() {
    addEventListener('beforeunload', (event) => this.busy && event.preventDefault());
  }

  get busy(): boolean {
    return this.#sending > 0;
  }

  add(files: Picked[], destination: Destination): void {
    this.problem = files.length === 0 ? 'There was no file in that.' : '';
    for (const picked of files) {
      const upload: Upload = { ...picked, destination, state: 'waiting', sent: 0 };
      this.uploads.push(upload);
      this.#waiting.push(upload);
    }
    this.#next();
  }

  refuse(problem: string): void {
    this.problem = problem;
    this.#onChange();
  }

  /** Sends those again that have failed for that reason. */
  retry(reason: 'retryable' | 'isTaken'): void {
    for (const upload of this.uploads.filter((each) => each.state === 'failed' && each[reason])) {
      Object.assign(upload, { state: 'waiting', sent: 0, replaces: upload.replaces || reason === 'isTaken' });
      this.#waiting.push(upload);
    }
    this.#next();
  }

  clear(): void {
    this.uploads = [];
    this.refuse('');
  }

  #onChange(): void {
    for (const listener of this.listeners) listener();
  }

  #next(): void {
    for (const upload of this.#waiting.splice(0, AT_ONCE - this.#sending)) {
      this.#sending++;
      this.#send(upload);
    }
    this.#onChange();
  }

  #send(upload: Upload): void {
    const [request, { destination, replaces = false }] = [new XMLHttpRequest(), upload];
    upload.state = 'sending';
    request.open('PUT', destination.urlOf(upload.name.split('/').map(encodeURIComponent).join('/'), replaces));
    for (const [name, value] of Object.entries(destination.headers ?? {})) request.setRequestHeader(name, value);
    request.responseType = 'json';
    request.upload.onprogress = ({ loaded }) => {
      upload.sent = loaded;
      this.#onChange();
    };
    request.onloadend = () => {
      const error = (request.response as { error?: { code: string; message: string; retryable: boolean } } | null)
        ?.error;
      if (BUSY.includes(error?.code ?? '')) return void setTimeout(() => this.#send(upload), 1000);
      const problem =
        error?.message ?? (request.status ? `The server answered ${request.status}.` : 'The connection broke off.');
      const isTaken = error?.code === 'already_exists';
      const failure = { state: 'failed', sent: 0, problem, retryable: error?.retryable ?? true, isTaken };
      Object.assign(upload, request.status === 200 ? { state: 'done', sent: upload.file.size } : failure);
      this.#sending--;
      this.#next();
    };
    request.send(upload.file);
  }
}

/** The page's one queue, which goes on whatever the page shows. */
export const queue = new UploadQueue();
