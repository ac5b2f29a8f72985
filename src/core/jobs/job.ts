import { setMaxListeners } from 'node:events';
import { deferred } from '../../base/waiting.ts';
import type { Inbox } from '../../sessions/inbox.ts';
import type { Outcome, Picture } from '../outcome.ts';
import { OutputLog } from './output-log.ts';

/** `approval` is a call that is quick in itself, and is a job only since it may have to wait for a person. */
export type JobKind = 'python' | 'shell' | 'install' | 'undo' | 'fork' | 'import' | 'apply' | 'approval';

export type JobState = 'queued' | 'awaiting_approval' | 'running' | 'ended';

/** What the outcome of any job may have. Its output is kept apart, as it is read by cursor. */
export interface JobFields {
  duration_ms?: number;
  truncated?: boolean;
  output_path?: string;
}

/** Stdout and stderr. */
export type Output = readonly [OutputLog, OutputLog];

export function newOutput(): Output {
  return [new OutputLog(), new OutputLog()];
}

/** Work that may outlast the call that began it. */
export class Job<Fields extends JobFields = JobFields> {
  readonly kind: JobKind;
  readonly principal: string;
  readonly summary: string;
  readonly started = Date.now();
  readonly output = newOutput();
  readonly notices: string[] = [];
  readonly pictures: Picture[] = [];
  /** Undefined for an ephemeral run. */
  session: string | undefined;
  inbox: Inbox | undefined;
  dryRun = false;
  /** Set once it is listed. */
  id: string | undefined;
  state: JobState = 'running';
  /** What it waits for, as a notice, if that may take longer than a client waits. */
  waitsFor: string | undefined;
  /** Its call has answered `running`. */
  detached = false;
  /** Past every question that could still refuse it. */
  isUnderWay = false;
  outcome: Outcome<Fields> | undefined;
  /** Whether its caller knows the outcome. */
  isReported = false;
  finished: number | undefined;
  readonly #cancelled = new AbortController();
  readonly #done = deferred<true>();
  #changed = deferred();

  constructor(kind: JobKind, principal: string, summary: string) {
    this.kind = kind;
    this.principal = principal;
    this.summary = summary;
    setMaxListeners(0, this.signal);
  }

  /** Aborted when it is cancelled. */
  get signal(): AbortSignal {
    return this.#cancelled.signal;
  }

  get cancelled(): boolean {
    return this.signal.aborted;
  }

  get done(): Promise<true> {
    return this.#done.promise;
  }

  /** Resolves at the next change of any of its flags. */
  get changed(): Promise<void> {
    return this.#changed.promise;
  }

  async until(holds: () => unknown): Promise<true> {
    while (!holds()) await this.changed;
    return true;
  }

  enter(state: JobState, waitsFor?: string): void {
    [this.state, this.waitsFor] = [state, waitsFor];
    this.#announce();
  }

  markUnderWay(): void {
    this.isUnderWay = true;
    this.#announce();
  }

  detach(): void {
    this.detached = true;
    this.#announce();
  }

  cancel(): void {
    if (this.outcome) return;
    this.#cancelled.abort();
    this.#announce();
  }

  finish(outcome: Outcome<Fields>): void {
    [this.outcome, this.finished] = [outcome, Date.now()];
    this.enter('ended');
    this.#done.resolve(true);
  }

  #announce(): void {
    this.#changed.resolve();
    this.#changed = deferred();
  }
}
