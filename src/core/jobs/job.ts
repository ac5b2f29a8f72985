import { asPymcpError } from '../../base/errors.ts';
import { randomName } from '../../base/files.ts';
import { deferred } from '../../base/waiting.ts';
import { OutputLog } from './output-log.ts';

export type JobKind = 'python' | 'shell' | 'install' | 'undo';

export interface Picture {
  data: string;
  mimeType: 'image/png' | 'image/jpeg';
}

/** The fields of a result. Its output is kept apart, as it is read by cursor. */
export interface Outcome {
  status: string;
  [field: string]: unknown;
}

/** Work that may outlast the call that began it. It is listed as a job only once that call has let go of it. */
export class Job {
  readonly kind: JobKind;
  readonly principal: string;
  readonly summary: string;
  readonly started = Date.now();
  readonly output = [new OutputLog(), new OutputLog()] as const;
  readonly notices: string[] = [];
  readonly pictures: Picture[] = [];
  /** Undefined for an ephemeral run. */
  session: string | undefined;
  id: string | undefined;
  outcome: Outcome | undefined;
  finished: number | undefined;
  cancelled = false;
  /** What stops the step that is running now. */
  onCancel: (() => void) | undefined;
  readonly #done = deferred<Outcome>();
  readonly #underWay = deferred();
  readonly #handedOver = deferred();

  constructor(kind: JobKind, principal: string, summary: string) {
    this.kind = kind;
    this.principal = principal;
    this.summary = summary;
  }

  get done(): Promise<Outcome> {
    return this.#done.promise;
  }

  /** Past every question that could still refuse it, or done. */
  get underWay(): Promise<void> {
    return this.#underWay.promise;
  }

  /** Handed over, or done. */
  get released(): Promise<void> {
    return this.#handedOver.promise;
  }

  markUnderWay(): void {
    this.#underWay.resolve();
  }

  handOver(): string {
    this.id ??= `job-${randomName(6)}`;
    this.#handedOver.resolve();
    return this.id;
  }

  cancel(): void {
    if (this.outcome || this.cancelled) return;
    this.cancelled = true;
    this.onCancel?.();
  }

  finish(outcome: Outcome): void {
    this.outcome = outcome;
    this.finished = Date.now();
    this.onCancel = undefined;
    this.#done.resolve(outcome);
    this.#underWay.resolve();
    this.#handedOver.resolve();
  }
}

/** The guest's word is not taken for what the data is. */
export function pictureOf(data: string): Picture | undefined {
  const mimeType = data.startsWith('iVBORw0KGg') ? 'image/png' : data.startsWith('/9j/') ? 'image/jpeg' : undefined;
  return mimeType && { data: Buffer.from(data, 'base64').toString('base64'), mimeType };
}

export function failedOutcome(error: unknown): Outcome {
  return { status: 'failed', error: asPymcpError(error).fields };
}
