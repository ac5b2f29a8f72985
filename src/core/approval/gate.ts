import { asPymcpError, PymcpError } from '../../base/errors.ts';
import { ignore } from '../../base/waiting.ts';
import { type Act, type Confirmation, confirmationFor } from '../../policy/gate.ts';
import type { Audit } from '../../telemetry/audit.ts';
import type { CallRecord } from '../../telemetry/events.ts';
import type { Caller } from '../caller.ts';
import type { Job } from '../jobs/job.ts';
import { Abandoned, NeedsConfirmation } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { inDialog, type LongQuestions, outline, READABLE_MS } from './long-questions.ts';
import { digestOf, type Part, type Question } from './question.ts';

/** What a call is about to do. */
export interface Proposal {
  act: Act;
  preview: string;
  /** What a person is shown too: the model has its own arguments before it. */
  parts?: () => Part[] | Promise<Part[]>;
}

/** `again` is true after a yes, when all that was found before may have changed. */
export type Propose<P> = (again: boolean) => P | Promise<P>;

export interface GateContext extends Uses<'settings' | 'passedSecrets' | 'events' | 'links'> {
  audit: Audit;
  questions: LongQuestions;
  closing: AbortSignal;
}

/** The call that a gate stands in. */
export interface Gated {
  readonly caller: Caller;
  readonly record: CallRecord;
  readonly job: Job | undefined;
}

const MAX_QUESTIONS = 10;

/** Decides whether one call may act: by the policy, by `confirm`, or by a person's yes. */
export class Gate {
  readonly #context: GateContext;
  readonly #call: Gated;
  readonly #confirmed: boolean;
  readonly #approved: string[] = [];
  /** The last question of running code. A caller can have only one open. */
  #asking: Promise<unknown> | undefined;

  constructor(context: GateContext, call: Gated, confirmed: boolean) {
    this.#context = context;
    this.#call = call;
    this.#confirmed = confirmed;
  }

  get asksPerson(): boolean {
    return this.#call.caller.profile.confirmation === 'ask';
  }

  /** Whether the act would pass whatever its preview. */
  isCleared(act: Act): boolean {
    const needed = this.#needed(act);
    return needed === 'nothing' || (needed === 'confirm' && this.#confirmed);
  }

  /**
   * Returns the proposal only if it may go ahead, and by then the audit trail has it. After a yes it is proposed anew,
   * and passes only if it is still what the person saw. `withdraw` takes back what proposing has prepared, before a wait.
   */
  async pass<P extends Proposal>(propose: Propose<P>, withdraw?: () => Promise<unknown>): Promise<P> {
    for (let asked = 0; asked <= MAX_QUESTIONS; asked++) {
      const proposal = await propose(asked > 0);
      const { act, preview } = proposal;
      const needed = this.#needed(act);
      if (this.#abandoned) throw new Abandoned();
      if (needed === 'confirm' && !this.#confirmed) throw new NeedsConfirmation(preview);
      if (needed !== 'person') {
        if (act.destructive && !act.dryRun) this.#recordAllowed(needed === 'confirm' ? 'confirm' : 'policy');
        return proposal;
      }
      const question = await this.#questionOf(proposal);
      const digest = digestOf(question);
      if (this.#approved.includes(digest)) {
        this.#recordAllowed('person', digest);
        return proposal;
      }
      await withdraw?.();
      const ask = (): Promise<void> => this.#requireYes(question, digest);
      await (this.#call.job?.suspend(ask) ?? ask());
      this.#approved.push(digest);
    }
    throw new PymcpError('file_changed', 'What the call would do changed after each yes. Nothing was done.');
  }

  /** For an act of code that is running, and waits. A yes is for this once. `ended` says that the code has gone. */
  async passWhileRunning(proposal: Proposal, details: object, ended: AbortSignal): Promise<void> {
    const needed = this.#needed(proposal.act);
    if (needed === 'confirm' && !this.#confirmed) throw new NeedsConfirmation(proposal.preview);
    if (needed !== 'person') return this.#recordAllowed('confirm', undefined, details);
    const question = await this.#questionOf(proposal);
    const digest = digestOf(question);
    const ask = (): Promise<void> => this.#requireYes(question, digest, ended);
    const asking = Promise.resolve(this.#asking).then(() => this.#call.job?.awaitAnswer(ask) ?? ask());
    this.#asking = asking.catch(ignore);
    await asking;
    this.#recordAllowed('person', digest, details);
  }

  /** For a write that needs no confirmation, and may go ahead only if this returns. */
  recordBegun(event: 'call' | 'transfer', details?: object): void {
    this.#context.audit.require({ event, ...this.#call.record, ...details, outcome: 'begun' });
  }

  #recordAllowed(by: string, question?: string, details?: object): void {
    this.#context.audit.require({
      event: 'confirmation',
      ...this.#call.record,
      ...details,
      by,
      question,
      outcome: 'allowed',
    });
  }

  #needed(act: Act): Confirmation {
    const needed = confirmationFor(this.#call.caller.profile.confirmation, act);
    return needed === 'person' && act.kind === 'files' && this.#call.caller.direct ? 'confirm' : needed;
  }

  get #abandoned(): boolean {
    const { job, caller } = this.#call;
    return job?.cancelled === true || (!job?.detached && caller.signal.aborted);
  }

  async #questionOf({ preview, parts }: Proposal): Promise<Question> {
    const { tool, session } = this.#call.record;
    return {
      heading: `Allow ${tool} in ${session ? `the session ${session}` : 'a sandbox of its own'}?`,
      parts: [{ title: 'Effect', text: preview }, ...((await parts?.()) ?? [])],
    };
  }

  async #requireYes(question: Question, digest: string, ended?: AbortSignal): Promise<void> {
    try {
      if ((await this.#ask(question, digest, ended)) !== true)
        throw new PymcpError('confirmation_declined', 'The person declined. Nothing was done.');
    } catch (error) {
      const outcome = /^confirmation_(.+)/.exec(asPymcpError(error).code)?.[1] ?? 'unanswered';
      this.#context.events.emit('approvalRefused', this.#call.record, { question: digest, outcome });
      throw error;
    }
  }

  async #ask({ heading, parts }: Question, digest: string, ended?: AbortSignal): Promise<boolean> {
    const { caller, job, record } = this.#call;
    if (job?.detached) {
      const late = 'The person has to be asked, and the call had by then become a job. Nothing was done.';
      throw new PymcpError('confirmation_unanswered', late, 'Call again, with a longer `wait_secs`.');
    }
    if (!caller.approver) {
      throw new PymcpError(
        'confirmation_unavailable',
        'The policy has a person confirm this, and the client cannot ask one. Nothing was done.',
        caller.via === 'library' ? 'Pass an `approver` to createPymcp, or choose another policy.' : undefined,
      );
    }
    const masked = { heading, parts: this.#context.passedSecrets.maskAll(parts) };
    const text = inDialog(masked) ?? outline(masked, await this.#publish(masked));
    const unwanted = new AbortController();
    const giveUp = (): void => unwanted.abort();
    const ends = [caller.signal, this.#context.closing, ...(ended ? [ended] : [])];
    for (const signal of ends) signal.addEventListener('abort', giveUp);
    if (job && !ended) job.onCancel = giveUp;
    try {
      if (this.#abandoned || ends.some(({ aborted }) => aborted)) throw new Abandoned();
      const { principal, session, tool } = record;
      const { signal } = unwanted;
      const givenUp = new Promise<never>((_, reject) =>
        signal.addEventListener('abort', () => reject(new Abandoned())),
      );
      return await Promise.race([
        givenUp,
        caller.approver({ ...masked, principal, session, tool, text, digest, signal }),
      ]);
    } finally {
      for (const signal of ends) signal.removeEventListener('abort', giveUp);
      if (job && !ended) job.onCancel = undefined;
    }
  }

  /** Returns where the person can read the whole of it. */
  async #publish(question: Question): Promise<string> {
    const { profile, origin } = this.#call.caller;
    const file = await this.#context.questions.save(profile.principal, question);
    const link = { principal: profile.principal, expires: Date.now() + READABLE_MS, question: file };
    return origin ? `${origin}/links/${this.#context.links.add(link)}/question.txt` : file;
  }
}
