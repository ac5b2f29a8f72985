import { weakMemo } from '../../base/weak-memo.ts';
import { deferred, ignore } from '../../base/waiting.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Session } from '../../sessions/session.ts';
import type { Call } from '../call.ts';

/** stored.ts has the rest of its form. */
interface Story {
  ref: string;
}

const BATCH_MS = 100;
const RUNNING_MS = 1000;
const MAX_UNSENT = 200;

/** Sends how each call went to the session's record, behind its answer and several at a time. */
class Stories {
  readonly #session: Session;
  readonly #unsent = new Map<string, Story>();
  readonly #running = new Map<
    Call,
    { story: () => Story; printed: number; ended: ReturnType<typeof deferred<void>> }
  >();
  #batch: NodeJS.Timeout | undefined;
  #ticks: NodeJS.Timeout | undefined;

  constructor(session: Session) {
    this.#session = session;
    session.onClose(() =>
      Promise.all([...this.#running].flatMap(([{ job }, { ended }]) => (job ? ended.promise : []))),
    );
    session.onStop((sandbox) => this.#sendAll(sandbox));
  }

  /** Until it ends, its output so far is sent every second. */
  follow(call: Call, story: () => Story): void {
    this.#running.set(call, { story, printed: -1, ended: deferred() });
    this.#ticks ??= setInterval(() => this.#sendAll(this.#session.live), RUNNING_MS).unref();
  }

  /** For a call that has become a job. */
  renew(call: Call): void {
    const running = this.#running.get(call);
    if (running) running.printed = -1;
    this.#sendAll(this.#session.live);
  }

  /** A later story of the same `ref` takes its place. */
  end(call: Call, story: Story): void {
    this.#running.get(call)?.ended.resolve();
    this.#running.delete(call);
    this.#unsent.set(story.ref, story);
    for (const ref of this.#unsent.keys()) if (this.#unsent.size <= MAX_UNSENT || !this.#unsent.delete(ref)) break;
    if (this.#unsent.size >= MAX_UNSENT / 2) this.send();
    else this.#batch ??= setTimeout(() => this.send(), BATCH_MS).unref();
  }

  /** With no sandbox running, they wait for the next. */
  send(sandbox = this.#session.live): void {
    clearTimeout(this.#batch);
    this.#batch = undefined;
    if (!sandbox || this.#unsent.size === 0) return;
    sandbox
      .request('describe_calls', {}, { body: Buffer.from(JSON.stringify([...this.#unsent.values()])) })
      .catch(ignore);
    this.#unsent.clear();
  }

  #sendAll(sandbox: Sandbox | undefined): void {
    for (const [call, running] of this.#running) {
      const { job } = call;
      const printed = job ? job.output[0].total + job.output[1].total : running.printed;
      if (printed !== running.printed) this.#unsent.set(call.id, running.story());
      running.printed = printed;
    }
    if (this.#running.size === 0) {
      clearInterval(this.#ticks);
      this.#ticks = undefined;
    }
    this.send(sandbox);
  }
}

export const storiesOf = weakMemo((session: Session) => new Stories(session));
