import { listed } from '../base/text.ts';
import { ignore } from '../base/waiting.ts';
import type { Notes, Requests } from '../sandbox/messages.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';

const NONE: Notes = { notes: [], uploads: [], uploaded: 0 };

/** What the agent is still to be told, such as what a person did. It is in the session's record, and so outlasts a server. */
export class Inbox {
  #sandbox: Sandbox | undefined;
  #waiting = NONE;
  #unsent: Partial<Notes>[] = [];
  #asked = 0;

  open(sandbox: Sandbox, resumed: boolean): void {
    [this.#sandbox, this.#waiting] = [sandbox, sandbox.hello.inbox ?? NONE];
    // The answer has what the sandbox finds as it opens the record.
    if (resumed) void this.#change({});
    for (const added of this.#unsent.splice(0)) void this.add(added);
  }

  /** With no sandbox running, it waits for the next. */
  async add(added: Partial<Notes>): Promise<void> {
    if (!this.#sandbox || this.#sandbox.lost) this.#unsent.push(added);
    else await this.#change({ added });
  }

  take(): string[] {
    const { notes, uploads, uploaded } = this.#waiting;
    if (notes.length + uploaded === 0 || this.#sandbox?.lost) return [];
    void this.#change({ taken: this.#waiting });
    this.#waiting = NONE;
    return uploaded > 0 ? [...notes, `The user has uploaded ${listed(uploads, uploaded)}.`] : notes;
  }

  async #change(change: Requests['inbox']): Promise<void> {
    const own = ++this.#asked;
    const answer = await this.#sandbox?.request('inbox', change).catch(ignore);
    if (answer && own === this.#asked)
      this.#waiting = { notes: answer.notes, uploads: answer.uploads, uploaded: answer.uploaded };
  }
}
