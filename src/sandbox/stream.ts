import { Duplex } from 'node:stream';
import { ignore } from '../base/waiting.ts';
import { type Frame, Kind, uint32, Violation } from './frames.ts';

/**
 * What either side may send ahead of the other's reading. It bounds memory, and the wait of an interrupt. The host's own
 * streams, which carry files, get more than those that a guest opens at will.
 */
export function windowOf(id: number): number {
  return id % 2 === 1 ? 4 << 20 : 2 << 20;
}

export interface StreamHost {
  send: (kind: number, parts?: Buffer[]) => void;
  forget: () => void;
}

/** Bytes in both directions over the channel, with flow control. */
export class ChannelStream extends Duplex {
  readonly id: number;
  readonly #host: StreamHost;
  readonly #window: number;
  /** A reader gives credit whenever it has taken this much. It is also the most that the host puts in a frame. */
  readonly #step: number;
  #credit: number;
  #owed = 0;
  readonly #unsent: Buffer[] = [];
  #unsentBytes = 0;
  #afterSending: (() => void) | undefined;
  #ending = false;
  #sentEnd = false;
  #heardEnd = false;
  #aborted = false;

  constructor(id: number, host: StreamHost) {
    super({ highWaterMark: 256 << 10 });
    this.id = id;
    this.#host = host;
    this.#credit = this.#window = windowOf(id);
    this.#step = this.#window / 4;
    // A guest may abort a stream that nobody is listening to yet.
    this.on('error', ignore);
  }

  get heardEnd(): boolean {
    return this.#heardEnd;
  }

  receive({ kind, payload }: Frame): void {
    if (kind === Kind.Credit) {
      if (payload.length !== 4) throw new Violation('a credit is malformed');
      this.#credit += payload.readUInt32BE(0);
      if (this.#credit > this.#window) throw new Violation('more credit was given than data was sent');
      this.#send();
    } else if (kind === Kind.Abort) {
      this.#aborted = true;
      this.destroy(new Error('The sandbox broke off the stream.'));
    } else if (this.#heardEnd) {
      throw new Violation('a stream went on after its end');
    } else if (kind === Kind.End) {
      this.#heardEnd = true;
      this.push(null);
    } else {
      this.#owed += payload.length;
      if (this.#owed > this.#window) throw new Violation('a stream sent more than its window');
      // A small slice would keep the whole of a large read alive.
      if (this.push(payload.length < 4096 ? Buffer.from(payload) : payload)) this._read();
    }
  }

  override _read(): void {
    if (this.#owed < this.#step) return;
    this.#host.send(Kind.Credit, [uint32(this.#owed)]);
    this.#owed = 0;
  }

  override _write(chunk: Buffer, _: unknown, done: () => void): void {
    this.#unsent.push(chunk);
    this.#unsentBytes += chunk.length;
    this.#afterSending = done;
    this.#send();
  }

  override _final(done: () => void): void {
    this.#ending = true;
    this.#afterSending = () => {
      this.#sentEnd = true;
      this.#host.send(Kind.End);
      done();
    };
    this.#send();
  }

  /** Each frame costs the guest several system calls. So while a credit is due, bytes wait until they fill one. */
  #send(): void {
    const least = (): number => (this.#ending || this.#window - this.#credit < this.#step ? 1 : this.#step);
    for (let size; (size = Math.min(this.#unsentBytes, this.#credit, this.#step)) >= least(); ) {
      this.#credit -= size;
      this.#unsentBytes -= size;
      this.#host.send(Kind.Data, takeBytes(this.#unsent, size));
    }
    if (this.#unsentBytes >= (this.#ending ? 1 : this.#step)) return;
    const next = this.#afterSending;
    this.#afterSending = undefined;
    next?.();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (!this.#aborted && !(this.#sentEnd && this.#heardEnd)) this.#host.send(Kind.Abort);
    this.#host.forget();
    done(error);
  }
}

/** Takes so many bytes off the front of the list, which has them. */
function takeBytes(chunks: Buffer[], size: number): Buffer[] {
  let left = size;
  const last = chunks.findIndex(({ length }) => (left -= length) <= 0);
  const taken = chunks.splice(0, last + 1);
  const split = left < 0 && taken.pop();
  if (split) {
    taken.push(split.subarray(0, left));
    chunks.unshift(split.subarray(left));
  }
  return taken;
}
