import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { PymcpError } from '../base/errors.ts';
import { namesIn, writeWhole } from '../base/files.ts';
import { sha256 } from '../base/text.ts';
import { isAlive } from './presence.ts';

const FORMAT = 1;

const recordSchema = z.object({
  owner: z.string(),
  name: z.string(),
  environment: z.string(),
  volume: z.string().regex(/^[\w.-]+$/),
  created: z.number(),
  last_used: z.number().min(0).max(8e15),
});

export type SessionRecord = z.output<typeof recordSchema>;

export function sessionKey(owner: string, name: string): string {
  return sha256(`${owner}\n${name}`).slice(0, 32);
}

/** The state folder's index of sessions, and of who holds them. The truth is in the volumes: this can be rebuilt. */
export class Registry {
  readonly #stateDir: string;
  readonly #server: string;

  constructor(stateDir: string, server: string) {
    this.#stateDir = stateDir;
    this.#server = server;
  }

  /** A record that cannot be read counts as absent. */
  read(key: string): SessionRecord | undefined {
    let stored: { format?: unknown } | null;
    try {
      stored = JSON.parse(readFileSync(this.#path('sessions', `${key}.json`), 'utf8')) as typeof stored;
    } catch {
      return undefined;
    }
    if (typeof stored?.format === 'number' && stored.format > FORMAT) {
      throw new PymcpError(
        'unknown_format',
        `A session record has format ${stored.format}; this release reads ${FORMAT}.`,
      );
    }
    const record = recordSchema.safeParse(stored).data;
    return record && sessionKey(record.owner, record.name) === key ? record : undefined;
  }

  all(): SessionRecord[] {
    return namesIn(this.#path('sessions')).flatMap((file) => this.read(file.replace(/\.json$/, '')) ?? []);
  }

  write(record: SessionRecord): void {
    writeWhole(
      this.#path('sessions', `${sessionKey(record.owner, record.name)}.json`),
      JSON.stringify({ format: FORMAT, ...record }),
    );
  }

  remove(key: string): void {
    rmSync(this.#path('sessions', `${key}.json`), { force: true });
  }

  /** A spare volume is no session's, so nobody need wait while a sweep looks into it. The mark proves nothing more. */
  markSpare(volume: string): void {
    writeWhole(this.#path('spare', volume), '');
  }

  unmarkSpare(volume: string): void {
    rmSync(this.#path('spare', volume), { force: true });
  }

  spares(): Set<string> {
    return new Set(namesIn(this.#path('spare')));
  }

  isAlive(server: string): Promise<boolean> {
    return server === this.#server ? Promise.resolve(true) : isAlive(this.#stateDir, server);
  }

  /** The other living server that holds the key, if any. Marks of dead ones are removed. */
  async holderOf(key: string): Promise<string | undefined> {
    for (const mark of namesIn(this.#path('holds', key.slice(0, 1)))) {
      const [marked, server = ''] = mark.split('.');
      if (marked !== key || server === this.#server) continue;
      if (await this.isAlive(server)) return server;
      rmSync(this.#path('holds', key.slice(0, 1), mark), { force: true });
    }
    return undefined;
  }

  /** Each contender leaves its mark and then looks for others. Two may both back off, but never both go on. */
  async hold(key: string): Promise<boolean> {
    for (let attempt = 0; attempt < 4; attempt++) {
      writeWhole(this.#mark(key), '');
      if (!(await this.holderOf(key))) return true;
      this.release(key);
      await sleep(Math.random() * 20);
    }
    return false;
  }

  release(key: string): void {
    rmSync(this.#mark(key), { force: true });
  }

  #mark(key: string): string {
    return this.#path('holds', key.slice(0, 1), `${key}.${this.#server}`);
  }

  #path(...parts: string[]): string {
    return join(this.#stateDir, ...parts);
  }
}
