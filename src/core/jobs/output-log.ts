import { wholeCharacters } from '../../base/encodings.ts';
import { asOnScreen, MB } from '../../base/text.ts';
import { Violation } from '../../sandbox/frames.ts';
import type { Secrets } from '../../telemetry/secrets.ts';

const HEAD_BYTES = MB;
const TAIL_BYTES = 64 << 10;
const NOTHING = Buffer.alloc(0);

/** One stream of a run: its beginning and its latest part. Memory stays flat however much is printed. */
export class OutputLog {
  total = 0;
  #head: Buffer[] = [];
  #headBytes = 0;
  #tail: Buffer = NOTHING;

  /** The guest leaves out what would be dropped here anyway, so `offset` may lie past the end. */
  add(offset: number, data: Buffer): void {
    if (offset < this.total || !Number.isSafeInteger(offset + data.length))
      throw new Violation('output runs backwards');
    const room = offset === this.#headBytes && this.#tail.length === 0 ? HEAD_BYTES - this.#headBytes : 0;
    if (room > 0) {
      this.#head.push(Buffer.from(data.subarray(0, room)));
      this.#headBytes += Math.min(room, data.length);
      if (this.#head.length > 1000) this.#head = [Buffer.concat(this.#head)];
    }
    if (data.length > room) {
      const joined = Buffer.concat([
        offset === this.total ? this.#tail : NOTHING,
        data.subarray(room).subarray(-TAIL_BYTES),
      ]);
      this.#tail = joined.subarray(-TAIL_BYTES);
    }
    this.total = offset + data.length;
  }

  /** The text from `from` on, cut to its head and tail if it is longer than `limit` bytes. */
  read(
    from: number,
    limit: number,
    { final = true, secrets }: { final?: boolean; secrets?: Secrets } = {},
  ): { text: string; cut: boolean; end: number } {
    if (from >= this.total) return { text: '', cut: false, end: this.total };
    const tailStart = this.total - this.#tail.length;
    const head = Buffer.concat(this.#head).subarray(from);
    const tail = this.#tail.subarray(Math.max(0, from - tailStart));
    const gap = Math.max(0, tailStart - Math.max(from, this.#headBytes));
    const last = gap > 0 ? tail : Buffer.concat([head, tail]);
    const unfinished = final
      ? 0
      : Math.max(last.length - wholeCharacters(last, 'utf-8'), secrets?.undecided(last) ?? 0);
    const clean = (bytes: Buffer): Buffer => {
      const text = asOnScreen(bytes.toString());
      return Buffer.from(secrets?.mask(text) ?? text);
    };
    const ending = clean(last.subarray(0, last.length - unfinished));
    const end = this.total - unfinished;
    if (gap === 0 && ending.length <= limit) return { text: ending.toString(), cut: false, end };
    const opening = gap > 0 ? clean(head) : ending;
    const shownHead = opening.subarray(0, wholeCharacters(opening.subarray(0, limit / 2), 'utf-8'));
    const shownTail = fromWholeCharacter(ending.subarray(-limit / 2));
    const left = gap + (gap > 0 ? opening.length : 0) + ending.length - shownHead.length - shownTail.length;
    return { text: `${shownHead.toString()}\n[… ${left} bytes cut …]\n${shownTail.toString()}`, cut: true, end };
  }
}

function fromWholeCharacter(bytes: Buffer): Buffer {
  return bytes.subarray(
    Math.max(
      0,
      bytes.findIndex((byte) => (byte & 0xc0) !== 0x80),
    ),
  );
}
