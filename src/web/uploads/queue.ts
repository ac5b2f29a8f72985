import type { Picked } from './picked-files.ts';

export interface Upload extends Picked {
  state: 'waiting' | 'sending' | 'done' | 'failed';
  sent: number;
  problem?: string;
  /** Whether sending it again may work. */
  retryable?: boolean;
}

export interface Destination {
  urlOf: (name: string) => string;
  headers?: Record<string, string>;
}

const AT_ONCE = 3;
const BUSY = ['rate_limited', 'at_capacity'];

/** Sends files a few at a time. XMLHttpRequest streams one from disk and tells its progress, which fetch does not. */
export class UploadQueue {
  readonly uploads: Upload[] = [];
  readonly #waiting: [Upload, Destination][] = [];
  readonly #destinations = new WeakMap<Upload, Destination>();
  readonly #onChange: () => void;
  #sending = 0;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  get busy(): boolean {
    return this.#sending > 0;
  }

  add(files: Picked[], destination: Destination): void {
    for (const picked of files) {
      const upload: Upload = { ...picked, state: 'waiting', sent: 0 };
      this.uploads.push(upload);
      this.#destinations.set(upload, destination);
      this.#waiting.push([upload, destination]);
    }
    this.#next();
  }

  retry(): void {
    for (const upload of this.uploads.filter(({ state, retryable }) => state === 'failed' && retryable)) {
      Object.assign(upload, { state: 'waiting', sent: 0 });
      this.#waiting.push([upload, this.#destinations.get(upload) as Destination]);
    }
    this.#next();
  }

  #next(): void {
    for (const [upload, destination] of this.#waiting.splice(0, AT_ONCE - this.#sending)) {
      this.#sending++;
      this.#send(upload, destination);
    }
    this.#onChange();
  }

  #send(upload: Upload, destination: Destination): void {
    const request = new XMLHttpRequest();
    upload.state = 'sending';
    request.open('PUT', destination.urlOf(upload.name.split('/').map(encodeURIComponent).join('/')));
    for (const [name, value] of Object.entries(destination.headers ?? {})) request.setRequestHeader(name, value);
    request.responseType = 'json';
    request.upload.onprogress = ({ loaded }) => {
      upload.sent = loaded;
      this.#onChange();
    };
    request.onloadend = () => {
      const error = (request.response as { error?: { code: string; message: string; retryable: boolean } } | null)
        ?.error;
      if (BUSY.includes(error?.code ?? '')) return void setTimeout(() => this.#send(upload, destination), 1000);
      const problem =
        error?.message ?? (request.status ? `The server answered ${request.status}.` : 'The connection broke off.');
      const failure = { state: 'failed', sent: 0, problem, retryable: error?.retryable ?? true };
      Object.assign(upload, request.status === 200 ? { state: 'done', sent: upload.file.size } : failure);
      this.#sending--;
      this.#next();
    };
    request.send(upload.file);
  }
}
