import { Duplex } from 'node:stream';
import { ignore } from '../base/waiting.ts';
import { type Frame, Kind, uint32, Violation } from './frames.ts';

/** What either side may send ahead of the other's reading. It bounds memory, and the wait of an interrupt. */
export const WINDOW_BYTES = 2 << 20;
const CHUNK_BYTES = 256 << 10;

export interface StreamHost {
  send: (kind: number, id: number, ...parts: Buffer[]) => void;
  forget: (id: number) => void;
}

/** Bytes in both directions over the channel, with flow control. */
export class ChannelStream extends Duplex {
  readonly id: number;
  readonly #host: StreamHost;
  #credit = WINDOW_BYTES;
  #owed = 0;
  #blocked: (() => void) | undefined;
  #sentEnd = false;
  #heardEnd = false;
  #aborted = false;

  constructor(id: number, host: StreamHost) {
    super({ highWaterMark: CHUNK_BYTES });
    this.id = id;
    this.#host = host;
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
      if (this.#credit > WINDOW_BYTES) throw new Violation('more credit was given than data was sent');
      this.#blocked?.();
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
      if (this.#owed > WINDOW_BYTES) throw new Violation('a stream sent more than its window');
      // A small slice would keep the whole of a large read alive.
      if (this.push(payload.length < 4096 ? Buffer.from(payload) : payload)) this._read();
    }
  }

  override _read(): void {
    if (this.#owed < WINDOW_BYTES / 4 || this.readableLength > WINDOW_BYTES) return;
    this.#host.send(Kind.Credit, this.id, uint32(this.#owed));
    this.#owed = 0;
  }

  /** What has queued up goes in few frames, as each costs the guest several system calls. */
  override _writev(queued: { chunk: Buffer }[], done: () => void): void {
    // The guest would take an empty frame for the end.
    const rest = queued.map(({ chunk }) => chunk).filter((chunk) => chunk.length > 0);
    const send = (): void => {
      while (rest.length > 0 && this.#credit > 0) {
        const parts = takeBytes(rest, Math.min(this.#credit, CHUNK_BYTES));
        for (const part of parts) this.#credit -= part.length;
        this.#host.send(Kind.Data, this.id, ...parts);
      }
      this.#blocked = rest.length > 0 ? send : undefined;
      if (rest.length === 0) done();
    };
    send();
  }

  override _final(done: () => void): void {
    this.#sentEnd = true;
    this.#host.send(Kind.End, this.id);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (!this.#aborted && !(this.#sentEnd && this.#heardEnd)) this.#host.send(Kind.Abort, this.id);
    this.#host.forget(this.id);
    done(error);
  }
}

/** Takes up to so many bytes off the front of the list. */
function takeBytes(chunks: Buffer[], most: number): Buffer[] {
  const taken: Buffer[] = [];
  for (let room = most, chunk; room > 0 && (chunk = chunks.shift()); room -= chunk.length) {
    taken.push(chunk.subarray(0, room));
    if (chunk.length > room) chunks.unshift(chunk.subarray(room));
  }
  return taken;
}
