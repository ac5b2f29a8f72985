import { closeSync, fstatSync, mkdirSync, openSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, PymcpError } from '../base/errors.ts';
import { namesIn } from '../base/files.ts';
import { MB } from '../base/text.ts';
import type { Settings } from '../policy/settings.ts';
import type { Events } from './events.ts';
import type { Log } from './log.ts';
import { mapStrings, type Secrets, withoutCredentials, withoutPasswords } from './secrets.ts';

export const auditEvents = ['call', 'confirmation', 'install', 'transfer', 'login', 'egress', 'secret', 'mcp'] as const;

export interface AuditEntry {
  event: (typeof auditEvents)[number];
  /** Absent for a failed login. */
  principal?: string;
  session?: string;
  outcome: string;
  [detail: string]: unknown;
}

const FORMAT = 1;

export function auditFolder(stateDir: string): string {
  return join(stateDir, 'audit');
}

/** Oldest first. */
export function auditFiles(folder: string): string[] {
  return namesIn(folder)
    .filter((name) => /^\d{8}\.jsonl$/.test(name))
    .sort();
}

/**
 * One JSON line for each event. Several servers can share the folder with no lock: a line is one appending write, and
 * a full file is never renamed. Each server moves on to the next number by itself.
 */
export class Audit {
  readonly #settings: Settings;
  readonly #secrets: Secrets;
  readonly #log: Log;
  #fd: number | undefined;
  #torn = false;
  #failing = false;

  constructor(settings: Settings, secrets: Secrets, log: Log) {
    this.#settings = settings;
    this.#secrets = secrets;
    this.#log = log;
  }

  subscribe(events: Events): void {
    events
      .on('callEnded', (call, { status, error, ms }) =>
        this.#note({ event: 'call', ...call, error, ms: Math.round(ms), outcome: status }),
      )
      .on('jobEnded', (call, status) => this.#note({ event: 'call', ...call, outcome: status }))
      .on('approvalRefused', (call, refusal) => this.#note({ event: 'confirmation', ...call, ...refusal }))
      .on('install', (call, end) => this.#note({ event: 'install', ...call, ...end }))
      .on('transfer', (call, end) => this.#note({ event: 'transfer', ...call, ...end }))
      .on('egress', (decision) => this.#note({ event: 'egress', ...decision }))
      .on('secretUsed', (use) => this.#note({ event: 'secret', ...use }))
      .on('toolCalled', (call, end) => this.#note({ event: 'mcp', ...call, ...end }))
      .on(
        'loginRefused',
        (attempt, recorded) => recorded && this.#note({ event: 'login', outcome: 'refused', ...attempt }),
      );
  }

  /** For what has happened already, or destroys nothing. */
  #note(entry: AuditEntry): void {
    try {
      this.require(entry);
    } catch (error) {
      if (!this.#failing) this.#log.error(messageOf(error));
      this.#failing = true;
    }
  }

  /** For what is about to destroy something, which may go ahead only if this returns. */
  require(entry: AuditEntry): void {
    const fields = mapStrings(entry, (text, key) =>
      (key === 'code' ? withoutPasswords : withoutCredentials)(this.#secrets.mask(text)),
    );
    const line = `${JSON.stringify({ format: FORMAT, time: new Date().toISOString(), ...fields })}\n`;
    if (this.#settings.audit.stderr) process.stderr.write(line);
    try {
      const bytes = Buffer.from(this.#torn ? `\n${line}` : line);
      this.#torn = writeSync(this.#file(), bytes) < bytes.length;
      if (this.#torn) throw new Error('the disk is full');
      this.#failing = false;
    } catch (error) {
      this.close();
      throw new PymcpError(
        'audit_unavailable',
        `The audit trail cannot be written, so nothing was done: ${messageOf(error)}`,
      );
    }
  }

  #file(): number {
    const isUsable = (fd: number): boolean => {
      const { size, nlink } = fstatSync(fd);
      return nlink > 0 && size < this.#settings.audit.file_mb * MB;
    };
    if (this.#fd !== undefined && isUsable(this.#fd)) return this.#fd;
    const folder = auditFolder(this.#settings.stateDir);
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    for (let number = Number.parseInt(auditFiles(folder).at(-1) ?? '1', 10); ; number++) {
      this.close();
      this.#fd = openSync(join(folder, `${String(number).padStart(8, '0')}.jsonl`), 'a', 0o600);
      if (!isUsable(this.#fd)) continue;
      for (const old of auditFiles(folder).slice(0, -this.#settings.audit.files))
        rmSync(join(folder, old), { force: true });
      return this.#fd;
    }
  }

  /** The next line opens it again. */
  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
    this.#fd = undefined;
  }
}
