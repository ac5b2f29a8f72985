import { formatBytes } from '../base/text.ts';

const WIDTH = 30;
const REDRAW_MS = 100;

/** Drawn only on a terminal. With no total, it only counts. */
export class ProgressBar {
  readonly #total: number | undefined;
  #drawn = 0;

  constructor(total?: number) {
    this.#total = total;
  }

  show(bytes: number): void {
    if (!process.stderr.isTTY || Date.now() - this.#drawn < REDRAW_MS) return;
    this.#drawn = Date.now();
    if (this.#total === undefined) return void process.stderr.write(`\r${formatBytes(bytes)}\x1b[K`);
    const share = Math.min(1, bytes / Math.max(1, this.#total));
    const bar = '#'.repeat(Math.round(share * WIDTH)).padEnd(WIDTH, '-');
    process.stderr.write(`\r[${bar}] ${Math.floor(share * 100)}% of ${formatBytes(this.#total)}\x1b[K`);
  }

  clear(): void {
    if (this.#drawn) process.stderr.write('\r\x1b[K');
  }
}
