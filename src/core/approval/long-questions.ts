import { createWriteStream, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { ExpiringSecrets } from '../../base/expiring-secrets.ts';
import { randomName, removeOlderThan } from '../../base/files.ts';
import { type Question, render } from './question.ts';

/** What a dialog shows without hiding a part. */
const DIALOG = { characters: 4000, lines: 80 };
const KEPT_FOR_EACH = 8;
/** Longer than any question waits for its answer. */
export const READABLE_MS = 3600_000;

/** The question as one text, if a dialog can hold it. */
export function inDialog(question: Question): string | undefined {
  let text = '';
  for (const piece of render(question)) {
    text += piece;
    if (text.length > DIALOG.characters || text.split('\n').length > DIALOG.lines) return undefined;
  }
  return text;
}

/** It shows none of the content, since a harmless beginning would invite an approval of the rest. */
export function outline({ heading, parts }: Question, location: string): string {
  const listed = parts.map(({ title, text }) => `- ${title}: ${text.length.toLocaleString('en')} characters`);
  return `${heading}\n\nThis is too long for a dialog. Read all of it before you answer:\n\n${location}\n\n${listed.join('\n')}`;
}

/** Files in the state folder, for the person to read while a question is open. */
export class LongQuestions {
  readonly #folder: string;
  readonly #files = new ExpiringSecrets<{ principal: string; expires: number; file: string }>(
    KEPT_FOR_EACH,
    ({ file }) => rmSync(file, { force: true }),
  );

  constructor(stateDir: string) {
    this.#folder = join(stateDir, 'questions');
  }

  async save(principal: string, question: Question): Promise<string> {
    const file = join(this.#folder, `${randomName(12)}.txt`);
    removeOlderThan(READABLE_MS, this.#folder);
    const secret = this.#files.add({ principal, expires: Date.now() + READABLE_MS, file });
    setTimeout(() => this.#files.take(secret), READABLE_MS).unref();
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    await pipeline(render(question), createWriteStream(file, { mode: 0o600 }));
    return file;
  }

  clear(): void {
    this.#files.clear();
  }
}
