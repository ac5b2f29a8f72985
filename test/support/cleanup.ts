import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

const steps: (() => unknown)[] = [];

/** Runs when the test file or the benchmark ends, or in most suites with the test that called it. The latest goes first. */
export function atEnd(step: () => unknown): void {
  steps.push(step);
}

/** The result runs the steps that are added from now on. */
export function cleanUpFromHere(): () => Promise<void> {
  const first = steps.length;
  return async () => {
    for (const step of steps.splice(first).reverse()) await step();
  };
}

export const cleanUp = cleanUpFromHere();

export function folderWith(files: Record<string, string | Buffer> = {}): string {
  const folder = mkdtempSync(join(tmpdir(), 'pymcp-test-'));
  atEnd(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}
