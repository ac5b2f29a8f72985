import { asPymcpError, PymcpError } from '../base/errors.ts';
import { JsonBudget } from '../base/json-budget.ts';
import { MB } from '../base/text.ts';

export interface LineListener {
  /** A whole message, with its line end. */
  onLine(line: Buffer): void;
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
  readonly #budget = new JsonBudget();
  #parts: Buffer[] = [];
  #size = 0;
  #refusal: { why: PymcpError; head: string } | undefined;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  add(part: Buffer): void {
    this.#parts.push(part);
    this.#size += part.length;
    if (this.#refusal) this.#parts = [Buffer.concat(this.#parts.slice(-2)).subarray(-END_BYTES)];
    else this.#check(part);
  }

  deliver(listener: LineListener): void {
    const [only, ...more] = this.#parts.splice(0);
    const bytes = only && more.length === 0 ? only : Buffer.concat([only ?? Buffer.alloc(0), ...more]);
    if (!this.#refusal) return listener.onLine(bytes);
    const found = ID_AT_START.exec(this.#refusal.head) ?? ID_AT_END.exec(bytes.subarray(-END_BYTES).toString());
    const id = found?.[1];
    listener.onRefused(id === undefined ? null : id.startsWith('"') ? id.slice(1, -1) : Number(id), this.#refusal.why);
  }

  #check(part: Buffer): void {
    try {
      if (this.#size > this.#maxBytes) {
        const hint = 'Send it in parts, with `append`, or bring the file in with `pymcp cp`.';
        throw new PymcpError('too_large', `The message is larger than ${this.#maxBytes / MB} MB.`, hint);
      }
      this.#budget.spend(part);
    } catch (error) {
      const head = Buffer.concat(this.#parts, Math.min(this.#size, END_BYTES)).toString();
      this.#refusal = { why: asPymcpError(error), head };
      this.#parts = this.#parts.slice(-2);
    }
  }
}
