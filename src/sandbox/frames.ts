/**
 * The channel's framing. A frame is a 9-byte header (payload length u32, kind u8, id u32, big-endian) and a payload.
 *
 * | Kind    | From  | Id      | Payload                                              |
 * | Request | host  | request | a message: JSON length u32, JSON, then a binary body |
 * | Reply   | guest | request | a message                                            |
 * | Output  | guest | request | stream u8, offset u64, bytes                         |
 * | Open    | guest | stream  | the name of a service, and for some a target         |
 * | Data    | both  | stream  | bytes, within the credit that the receiver has given |
 * | Credit  | both  | stream  | u32                                                  |
 * | End     | both  | stream  | nothing: no more data in this direction              |
 * | Abort   | both  | stream  | nothing                                              |
 */
export const Kind = { Request: 1, Reply: 2, Output: 3, Open: 4, Data: 5, Credit: 6, End: 7, Abort: 8 } as const;

const HEADER_BYTES = 9;
export const MAX_PAYLOAD_BYTES = 12 << 20;

export interface Frame {
  kind: number;
  id: number;
  payload: Buffer;
}

/** The guest broke the protocol, and is not listened to any more. */
export class Violation extends Error {}

export function encodeFrame(kind: number, id: number, ...parts: Buffer[]): Buffer {
  return Buffer.concat([headerOf(kind, id, parts), ...parts]);
}

export function headerOf(kind: number, id: number, parts: Buffer[]): Buffer {
  const header = Buffer.allocUnsafe(HEADER_BYTES);
  header.writeUInt32BE(parts.reduce((sum, { length }) => sum + length, 0));
  header.writeUInt8(kind, 4);
  header.writeUInt32BE(id, 5);
  return header;
}

export function uint32(value: number): Buffer {
  const bytes = Buffer.allocUnsafe(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

export function encodeMessage(value: unknown, body: Buffer | Buffer[] = []): Buffer[] {
  const json = Buffer.from(JSON.stringify(value));
  return [uint32(json.length), json].concat(body);
}

export function decodeMessage(payload: Buffer): { value: unknown; body: Buffer } {
  const end = payload.length < 4 ? Infinity : 4 + payload.readUInt32BE(0);
  if (end > payload.length) throw new Violation('a message is longer than its frame');
  try {
    return { value: JSON.parse(payload.toString('utf8', 4, end)), body: payload.subarray(end) };
  } catch {
    throw new Violation('a message is not JSON');
  }
}

/** Holds at most one frame, and refuses a header before it waits for the payload. */
export class FrameDecoder {
  #chunks: Buffer[] = [];
  #size = 0;
  #needed = HEADER_BYTES;

  push(chunk: Buffer): Frame[] {
    this.#chunks.push(chunk);
    this.#size += chunk.length;
    if (this.#size < this.#needed) return [];
    let data = this.#chunks.length === 1 ? chunk : Buffer.concat(this.#chunks);
    const frames: Frame[] = [];
    this.#needed = HEADER_BYTES;
    while (data.length >= HEADER_BYTES) {
      const length = data.readUInt32BE(0);
      const kind = data.readUInt8(4);
      if (length > MAX_PAYLOAD_BYTES) throw new Violation(`a frame of ${length} bytes is too long`);
      if (kind < Kind.Request || kind > Kind.Abort) throw new Violation(`a frame has the unknown kind ${kind}`);
      const end = HEADER_BYTES + length;
      if (data.length < end) {
        this.#needed = end;
        break;
      }
      frames.push({ kind, id: data.readUInt32BE(5), payload: data.subarray(HEADER_BYTES, end) });
      data = data.subarray(end);
    }
    this.#chunks = data.length > 0 ? [data] : [];
    this.#size = data.length;
    return frames;
  }
}
