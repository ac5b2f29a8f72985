import { messageOf, PymcpError } from '../base/errors.ts';
import { frontEndOf } from '../policy/people.ts';
import type { Settings } from '../policy/settings.ts';
import type { Events } from './events.ts';
import type { Log } from './log.ts';
import type { Names } from './names.ts';
import { mapStrings, type Secrets, withoutCredentials, withoutPasswords } from './secrets.ts';
import type { auditEvents } from './audit-events.ts';
import { auditFolder } from './audit-files.ts';
import { AuditWriter } from './audit-writer.ts';

export interface AuditEntry {
  event: (typeof auditEvents)[number];
  /** Absent for a failed login, and for a change of the policy. */
  principal?: string;
  session?: string;
  outcome: string;
  [detail: string]: unknown;
}

const FORMAT = 2;

/** One JSON line for each event. */
export class Audit {
  readonly #settings: Settings;
  readonly #secrets: Secrets;
  readonly #names: Names;
  readonly #log: Log;
  readonly #writer: AuditWriter;
  #failing = false;

  constructor(settings: Settings, secrets: Secrets, names: Names, log: Log) {
    this.#names = names;
    this.#settings = settings;
    this.#secrets = secrets;
    this.#log = log;
    this.#writer = new AuditWriter(auditFolder(settings.stateDir), settings.audit);
  }

  subscribe(events: Events): void {
    events
      .on('callEnded', (call, { status, error, ms }) =>
        this.#note({ event: 'call', ...call, error, ms: Math.round(ms), outcome: status }),
      )
      .on('jobEnded', (call, status) => this.#note({ event: 'call', ...call, outcome: status }))
      .on('approvalRefused', (call, refusal) => this.#note({ event: 'confirmation', ...call, ...refusal }))
      .on('approvalAsked', (call, question) =>
        this.#note({ event: 'confirmation', ...call, question, outcome: 'asked' }),
      )
      .on('signedIn', (who) => this.#note({ event: 'login', ...who, outcome: 'allowed' }))
      .on('signedOut', (who) => this.#note({ event: 'login', ...who, outcome: 'signed_out' }))
      .on('install', (call, end) => this.#note({ event: 'install', ...call, ...end }))
      .on('transfer', (call, end) => this.#note({ event: 'transfer', ...call, ...end }))
      .on('expired', (session) => this.#note({ event: 'expiry', ...session, outcome: 'deleted' }))
      .on('egress', (decision) => this.#note({ event: 'egress', ...decision }))
      .on('access', (change) => this.#note({ event: 'access', ...change }))
      .on('policyReloaded', (reload) => this.#note({ event: 'policy', ...reload, outcome: 'reloaded' }))
      .on('policyRefused', (reason) => this.#note({ event: 'policy', reason, outcome: 'refused' }))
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
      this.#write(entry, { durably: false });
    } catch (error) {
      if (!this.#failing) this.#log.error(messageOf(error));
      this.#failing = true;
    }
  }

  /** For what is about to destroy something, which may go ahead only if this returns. */
  require(entry: AuditEntry): void {
    this.#write(entry, { durably: true });
  }

  #write(entry: AuditEntry, { durably }: { durably: boolean }): void {
    const front_end = frontEndOf(entry.principal ?? '');
    const fields = mapStrings({ ...entry, front_end, ...this.#names.in(entry) }, (text, key) =>
      (key === 'code' || key === 'files' ? withoutPasswords : withoutCredentials)(this.#secrets.mask(text)),
    );
    const dated = { format: FORMAT, time: new Date().toISOString(), ...fields };
    let line: string | undefined;
    try {
      line = this.#writer.append(dated);
      if (durably) this.#writer.sync();
      this.#failing = false;
    } catch (error) {
      throw new PymcpError(
        'audit_unavailable',
        `The audit log cannot be written, so nothing was done: ${messageOf(error)}`,
      );
    } finally {
      if (this.#settings.audit.stderr) process.stderr.write(line ?? `${JSON.stringify(dated)}\n`);
    }
  }

  close(): void {
    this.#writer.close();
  }
}
