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
  #lost = false;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Whether variables have gone, and no inline execution has said so yet. */
  takeLoss(): boolean {
    const lost = this.#session.takeRestart() || this.#lost;
    this.#lost = false;
    return lost;
  }

  /** By the caller's own wish, which is no loss. */
  startedAnew(): void {
    this.takeLoss();
    this.predatesInstall = false;
  }

  /** So that the next inline execution says so. */
  markLost(): void {
    this.#lost = true;
  }
}

export const interpreterOf = weakMemo((session: Session) => new Interpreter(session));
