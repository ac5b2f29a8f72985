import { formatBytes } from '../base/text.ts';

const WIDTH = 30;
const REDRAW_MS = 100;

/** Drawn only on a terminal. With no total, it only counts. */
export class ProgressBar {
  #drawn = 0;

  show(bytes: number, total?: number): void {
    if (!process.stderr.isTTY || Date.now() - this.#drawn < REDRAW_MS) return;
    this.#drawn = Date.now();
    if (total === undefined) return void process.stderr.write(`\r${formatBytes(bytes)}\x1b[K`);
    const share = Math.min(1, bytes / Math.max(1, total));
    const bar = '#'.repeat(Math.round(share * WIDTH)).padEnd(WIDTH, '-');
    process.stderr.write(`\r[${bar}] ${Math.floor(share * 100)}% of ${formatBytes(total)}\x1b[K`);
  }

  clear(): void {
    if (this.#drawn) process.stderr.write('\r\x1b[K');
  }
}
