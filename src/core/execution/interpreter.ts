import { weakMemo } from '../../base/weak-memo.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Session } from '../../sessions/session.ts';

/** What the server knows of a session's interpreter. */
class Interpreter {
  /** Under `strict`: the sandbox in which the last run left threads or processes behind. */
  lingeringIn: Sandbox | undefined;
  /** Whether packages have been installed since it started. */
  predatesInstall = false;
  readonly #session: Session;
  /** The last job whose result tells of a loss. */
  #lostIn: { isReported: boolean } | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Whether variables have gone, and no inline execution has said so yet. */
  takeLoss(): boolean {
    const lost = this.#session.takeRestart() || this.#lostIn?.isReported === false;
    this.#lostIn = undefined;
    return lost;
  }

  /** By the caller's own wish, which is no loss. */
  startedAnew(): void {
    this.takeLoss();
    this.predatesInstall = false;
  }

  /** So that the next inline execution says so, unless this job's result has been collected by then. */
  markLost(job: { isReported: boolean }): void {
    this.#lostIn = job;
  }
}

export const interpreterOf = weakMemo((session: Session) => new Interpreter(session));
