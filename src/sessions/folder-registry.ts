import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt } from '../base/errors.ts';
import { namesIn, syncBehind, writeDurably, writeWhole } from '../base/files.ts';
import { ignore } from '../base/waiting.ts';
import { formatRecord, parseRecord, type Registry, type SessionRecord, sessionKey } from '../sandbox/registry.ts';
import { isAlive } from './control-socket.ts';

/** The index in the state folder, which several servers of one machine can share. */
export class FolderRegistry implements Registry {
  readonly #stateDir: string;
  readonly #server: string;

  constructor(stateDir: string, server: string) {
    this.#stateDir = stateDir;
    this.#server = server;
  }

  read(key: string): SessionRecord | undefined {
    return parseRecord(attempt(() => readFileSync(this.#path('sessions', `${key}.json`), 'utf8')) ?? '', key);
  }

  all(): SessionRecord[] {
    return namesIn(this.#path('sessions')).flatMap((file) => this.read(file.replace(/\.json$/, '')) ?? []);
  }

  async write(record: SessionRecord): Promise<void> {
    const path = this.#path('sessions', `${sessionKey(record.owner, record.name)}.json`);
    if (existsSync(path)) return writeDurably(path, formatRecord(record));
    // A first result need not wait for the disk: a record that is lost is rebuilt from its volume.
    writeWhole(path, formatRecord(record));
    setTimeout(() => void syncBehind(path).catch(ignore), 100);
  }

  async remove(key: string): Promise<void> {
    rmSync(this.#path('sessions', `${key}.json`), { force: true });
  }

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

  /** Marks of dead ones are removed. */
  async holderOf(key: string): Promise<string | undefined> {
    for (const mark of namesIn(this.#path('holds', key.slice(0, 1)))) {
      const [marked, server = ''] = mark.split('.');
      if (marked !== key || server === this.#server) continue;
      if (await this.isAlive(server)) return server;
      rmSync(this.#path('holds', key.slice(0, 1), mark), { force: true });
    }
    return undefined;
  }

  /** Each contender leaves its mark and then looks for others. Two may both back off, but never both continue. */
  async lease(key: string): Promise<boolean> {
    for (let tries = 0; tries < 4; tries++) {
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
