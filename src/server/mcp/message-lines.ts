import { asPymcpError, PymcpError } from '../../base/errors.ts';
import { JsonText } from '../../base/json.ts';
import { MB } from '../../base/text.ts';

export interface LineListener {
  onLine(line: string): void;
  /** `id` is null if the message's ends do not show one. */
  onRefused(id: string | number | null, why: PymcpError): void;
}

const NEWLINE = 10;
const END_BYTES = 512;
const ID = String.raw`"id"\s*:\s*("[^"\\]*"|-?\d+)`;
const PLAIN_MEMBER = String.raw`"\w+"\s*:\s*"[^"\\]*"`;
/** The id is a member of the message itself, before or after its large `params`. */
const ID_AT_START = new RegExp(String.raw`^\s*\{\s*(?:${PLAIN_MEMBER}\s*,\s*)*${ID}`);
const ID_AT_END = new RegExp(String.raw`${ID}(?:\s*,\s*${PLAIN_MEMBER})*\s*\}\s*$`);

/** Cuts stdin into messages. The SDK's own reader copies all that it has for each chunk, and closes at a large one. */
export function messageLines(maxBytes: number, listener: LineListener): (chunk: Buffer) => void {
  let line = new Line(maxBytes);
  return (chunk) => {
    for (let start = 0; start < chunk.length; ) {
      const end = chunk.indexOf(NEWLINE, start) + 1;
      line.add(chunk.subarray(start, end || undefined));
      if (end === 0) return;
      const finished = line;
      [line, start] = [new Line(maxBytes), end];
      finished.deliver(listener);
    }
  };
}

class Line {
  readonly #maxBytes: number;
  #json = new JsonText();
  #size = 0;
  /** Of a message that is refused, only the two ends are kept. */
  #refusal: { why: PymcpError; head: string; tail: string } | undefined;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  add(part: Buffer): void {
    this.#size += part.length;
    try {
      if (!this.#refusal) return this.#take(part);
    } catch (error) {
      const { text } = this.#json;
      const head = (text.slice(0, END_BYTES) + part.toString('utf8', 0, END_BYTES)).slice(0, END_BYTES);
      this.#refusal = { why: asPymcpError(error), head, tail: text.slice(-END_BYTES) };
      this.#json = new JsonText();
    }
    this.#refusal.tail = (this.#refusal.tail + part.subarray(-END_BYTES).toString()).slice(-END_BYTES);
  }

  deliver(listener: LineListener): void {
    if (!this.#refusal) return listener.onLine(this.#json.take());
    const { why, head, tail } = this.#refusal;
    const id = (ID_AT_START.exec(head) ?? ID_AT_END.exec(tail))?.[1];
    listener.onRefused(id === undefined ? null : id.startsWith('"') ? id.slice(1, -1) : Number(id), why);
  }

  #take(part: Buffer): void {
    if (this.#size <= this.#maxBytes) return this.#json.add(part);
    const hint = 'Send it in parts, with `append`, or bring the file in with `pymcp cp`.';
    throw new PymcpError('too_large', `The message is larger than ${this.#maxBytes / MB} MB.`, hint);
  }
}
