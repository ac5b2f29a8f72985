import {
  decodeMessage,
  encodeFrame,
  encodeMessage,
  type Frame,
  FrameDecoder,
  headerOf,
  Kind,
  Violation,
} from './frames.ts';
import { ChannelStream } from './stream.ts';

/** `tcp` is a connection to a target, and `refused` only says that code has wanted one, and `own` that it has reached its own port. */
const SERVICES = ['proxy', 'mirror', 'tools', 'tcp', 'refused', 'own'] as const;
export type Service = (typeof SERVICES)[number];
export type OutputListener = (stream: 0 | 1, offset: number, data: Buffer) => void;

export interface Reply {
  value: unknown;
  body: Buffer;
}

interface Pending {
  resolve: (reply: Reply) => void;
  reject: (error: Error) => void;
  onOutput: OutputListener | undefined;
}

const MAX_STREAMS = 256;

/** Requests and streams over one pair of pipes. Everything that arrives is checked before it is acted on. */
export class Channel {
  onConnection: (service: Service, stream: ChannelStream, target: string) => void = (_, stream) => stream.destroy();
  readonly #write: (parts: Buffer[]) => void;
  readonly #decoder = new FrameDecoder();
  readonly #pending = new Map<number, Pending>();
  readonly #streams = new Map<number, ChannelStream>();
  #lastRequest = 0;
  #lastStream = -1;
  #lastGuestStream = 0;
  #closed: Error | undefined;

  constructor(write: (parts: Buffer[]) => void) {
    this.#write = write;
  }

  request(message: object, body?: Buffer | Buffer[], onOutput?: OutputListener): { id: number; reply: Promise<Reply> } {
    const id = ++this.#lastRequest;
    const reply = new Promise<Reply>((resolve, reject) => {
      if (this.#closed) return reject(this.#closed);
      this.#pending.set(id, { resolve, reject, onOutput });
      const parts = encodeMessage(message, body);
      // A small one goes in one piece, which is quicker, and a large one is not copied.
      const isLarge = parts.length > 3 || (parts[2]?.length ?? 0) > 1 << 16;
      this.#write(isLarge ? [headerOf(Kind.Request, id, parts), ...parts] : [encodeFrame(Kind.Request, id, ...parts)]);
    });
    return { id, reply };
  }

  /** Write to it only after the request that names it has been sent. */
  openStream(): ChannelStream {
    this.#lastStream += 2;
    return this.#stream(this.#lastStream);
  }

  /** Throws a Violation, after which the channel must be closed. */
  receive(chunk: Buffer): void {
    for (const frame of this.#closed ? [] : this.#decoder.push(chunk)) this.#dispatch(frame);
  }

  close(reason: Error): void {
    this.#closed ??= reason;
    for (const pending of this.#pending.values()) pending.reject(reason);
    this.#pending.clear();
    // An answer that has arrived whole is left for its reader, however slow.
    for (const stream of this.#streams.values()) if (stream.id % 2 === 0 || !stream.heardEnd) stream.destroy(reason);
  }

  #dispatch(frame: Frame): void {
    const { kind, id, payload } = frame;
    if (kind === Kind.Request) throw new Violation('the guest sent a request');
    if (kind === Kind.Open) return this.#accept(id, payload.toString('latin1', 0, 300));
    // A stream that this side has closed may still have frames on their way.
    if (kind !== Kind.Reply && kind !== Kind.Output) return this.#streams.get(id)?.receive(frame);
    const pending = this.#pending.get(id);
    if (!pending) throw new Violation('a frame names a request that is not open');
    if (kind === Kind.Reply) {
      const reply = decodeMessage(payload);
      this.#pending.delete(id);
      return pending.resolve(reply);
    }
    const stream = payload[0];
    if (!pending.onOutput || payload.length < 9 || (stream !== 0 && stream !== 1))
      throw new Violation('output is malformed');
    pending.onOutput(stream, Number(payload.readBigUInt64BE(1)), payload.subarray(9));
  }

  #accept(id: number, wanted: string): void {
    const [name, target = ''] = wanted.split(' ');
    const service = SERVICES.find((each) => each === name);
    if (id % 2 !== 0 || id <= this.#lastGuestStream) throw new Violation('a stream has a wrong number');
    if (!service || !/^[\w.:[\]-]*$/.test(target)) throw new Violation('a stream asks for an unknown service');
    this.#lastGuestStream = id;
    const stream = this.#stream(id);
    if (this.#streams.size > MAX_STREAMS) stream.destroy();
    else this.onConnection(service, stream, target);
  }

  #stream(id: number): ChannelStream {
    const stream = new ChannelStream(id, {
      send: (kind, parts = []) => {
        if (!this.#closed) this.#write([headerOf(kind, id, parts), ...parts]);
      },
      forget: () => this.#streams.delete(id),
    });
    this.#streams.set(id, stream);
    if (this.#closed) stream.destroy(this.#closed);
    return stream;
  }
}
