import type { EventStore, JSONRPCMessage } from '@modelcontextprotocol/server';
import { MB } from '../../base/text.ts';

interface Kept {
  owner: Replay;
  stream: string;
  number: number;
  json: Buffer;
}

const KEPT_MS = 120_000;
const KEPT_BYTES = 8 * MB;

/** An answer that only ends a cancelled request's stream. No client gets it. */
export const CANCELLED = { code: 0, message: 'Cancelled.' };

/** The latest messages to one principal. Having been written does not show that one has arrived. */
export class ReplayBuffer {
  readonly #expiries = new Map<Kept, NodeJS.Timeout>();
  #bytes = 0;

  get events(): Kept[] {
    return [...this.#expiries.keys()];
  }

  add(event: Kept): void {
    this.#bytes += event.json.length;
    for (const oldest of this.#expiries.keys()) {
      if (this.#bytes <= KEPT_BYTES) break;
      this.#drop(oldest);
    }
    this.#expiries.set(event, setTimeout(() => this.#drop(event), KEPT_MS).unref());
  }

  #drop(event: Kept): void {
    clearTimeout(this.#expiries.get(event));
    this.#expiries.delete(event);
    this.#bytes -= event.json.length;
  }
}

/**
 * Lets one conversation take up a stream whose connection has dropped. Before 2026-07-28 a drop does not end a call, and
 * a client that cannot resume waits for its answer until it times out. An event's id is its stream and its number.
 */
export class Replay implements EventStore {
  readonly #buffer: ReplayBuffer;
  readonly #unanswered = new Set<string>();
  #count = 0;

  constructor(buffer: ReplayBuffer) {
    this.#buffer = buffer;
  }

  async storeEvent(stream: string, message: JSONRPCMessage): Promise<string> {
    const number = ++this.#count;
    if ('result' in message || 'error' in message) this.#unanswered.delete(stream);
    else this.#unanswered.add(stream);
    // A stream opens with an empty message, for the sake of its id.
    if ('jsonrpc' in message && !('error' in message && message.error === CANCELLED))
      this.#buffer.add({ owner: this, stream, number, json: Buffer.from(JSON.stringify(message)) });
    return `${stream}.${number}`;
  }

  /** Whether anything follows that event, now or later. */
  continuesAfter(eventId: string): boolean {
    const { stream, missed } = this.#after(eventId);
    return missed.length > 0 || this.#unanswered.has(stream);
  }

  async replayEventsAfter(
    eventId: string,
    { send }: { send: (eventId: string, message: JSONRPCMessage) => Promise<void> },
  ): Promise<string> {
    const { stream, missed } = this.#after(eventId);
    for (const { number, json } of missed) await send(`${stream}.${number}`, JSON.parse(json.toString()));
    if (missed.length === 0) {
      // The TypeScript client forgets its place with each connection, and could not resume a second time.
      const id = `${stream}.${++this.#count}`;
      await send(id, { jsonrpc: '2.0', id, method: 'ping' });
    }
    return stream;
  }

  #after(eventId: string): { stream: string; missed: Kept[] } {
    const [, stream = '', seen] = /^(.+)\.(\d+)$/.exec(eventId) ?? [];
    const missed = this.#buffer.events.filter(
      (event) => event.owner === this && event.stream === stream && event.number > Number(seen),
    );
    return { stream, missed };
  }
}
