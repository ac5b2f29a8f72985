import { PymcpError } from '../../base/errors.ts';
import { shorten } from '../../base/text.ts';
import { ignore } from '../../base/waiting.ts';
import { type Act, type Confirmation, confirmationFor } from '../../policy/gate.ts';
import type { Audit } from '../../telemetry/audit.ts';
import { Abandoned, NeedsConfirmation } from '../outcome.ts';
import { type Asker, type AskingContext, isAbandoned, requireYes, type Yes } from './asking.ts';
import { digestOf, type Part, type Question } from './question.ts';
import { type Plan, ShownPlans } from './shown-plans.ts';

/** What a call is about to do. */
export interface Proposal {
  act: Act;
  preview: string;
  /** Where the same arguments may come to mean something else between a preview and its yes. */
  shown?: Plan;
  /** What a person is shown too: the model has its own arguments before it. */
  parts?: () => Part[] | Promise<Part[]>;
}

/** `again` is true after a yes, when all that was found before may have changed. */
export type Propose<P> = (again: boolean) => P | Promise<P>;

export interface GateContext extends AskingContext {
  audit: Audit;
}

const MAX_QUESTIONS = 10;
const SHOWN_DETAILS = 16_000;
const CHANGED =
  'This is not what its last preview showed, so it needs a new yes. If it keeps changing, stop the code that writes there.';

/** Decides whether one call may act: by the policy, by `confirm`, or by a person's yes. */
export class Gate {
  readonly #context: GateContext;
  readonly #call: Asker;
  readonly #confirmed: boolean;
  /** By the question's digest. */
  readonly #approved = new Map<string, Yes>();
  /** The last question of running code. A caller can have only one open. */
  #asking: Promise<unknown> | undefined;

  constructor(context: GateContext, call: Asker, confirmed: boolean) {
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

  wasPreviewed(subjects: string[]): boolean {
    return this.#shown.digestFor(subjects) !== undefined;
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
      if (isAbandoned(this.#call)) throw new Abandoned();
      const isUnconfirmed = needed === 'confirm' && !this.#confirmed;
      // Once a person has been asked, it is their question that counts.
      if (proposal.shown && asked === 0) await this.#holdToPreview(proposal, proposal.shown, isUnconfirmed);
      if (isUnconfirmed) throw new NeedsConfirmation(preview);
      if (needed !== 'person') {
        if (act.destructive && !act.dryRun) this.#recordAllowed({ by: needed === 'confirm' ? 'confirm' : 'policy' });
        return proposal;
      }
      const question = await this.#questionOf(proposal);
      const digest = digestOf(question);
      const yes = this.#approved.get(digest);
      if (yes) {
        this.#recordAllowed(yes);
        return proposal;
      }
      await withdraw?.();
      const ask = async (): Promise<void> =>
        void this.#approved.set(digest, await requireYes(this.#context, this.#call, question, digest));
      await (this.#call.job?.suspend(ask) ?? ask());
    }
    throw new PymcpError('file_changed', 'What the call would do changed after each yes. Nothing was done.');
  }

  /** For an act of code that is running, and waits. A yes is for this once. `ended` says that the code has gone. */
  async passWhileRunning(proposal: Proposal, details: object, ended: AbortSignal): Promise<void> {
    const needed = this.#needed(proposal.act);
    if (needed === 'confirm' && !this.#confirmed) throw new NeedsConfirmation(proposal.preview);
    if (needed !== 'person') return this.#recordAllowed({ by: 'confirm', ...details });
    const question = await this.#questionOf(proposal);
    const ask = async (): Promise<void> =>
      this.#recordAllowed({
        ...details,
        ...(await requireYes(this.#context, this.#call, question, digestOf(question), ended)),
      });
    const asking = Promise.resolve(this.#asking).then(() => this.#call.job?.awaitAnswer(ask) ?? ask());
    this.#asking = asking.catch(ignore);
    await asking;
  }

  /** For a write that needs no confirmation, and may go ahead only if this returns. */
  recordBegun(event: 'call' | 'transfer', details?: object): void {
    this.#context.audit.require({ event, ...this.#call.record, ...details, outcome: 'begun' });
  }

  /** A yes is for what was shown, under every preset. */
  async #holdToPreview({ act, preview, parts }: Proposal, plan: Plan, isUnconfirmed: boolean): Promise<void> {
    if (this.#call.caller.triedBy) return;
    const isPreview = act.dryRun || isUnconfirmed;
    const differs = this.#shown.differs(plan);
    const hasChanged = differs && !isPreview && act.destructive;
    if (isPreview || hasChanged) this.#shown.note(plan);
    else if (!differs) this.#shown.forget(plan.subjects);
    if (!hasChanged) return;
    // An edit can change with the same list of files.
    const details = ((await parts?.()) ?? []).map(({ text }) =>
      text.length > SHOWN_DETAILS
        ? `${shorten(text, SHOWN_DETAILS)}\n[This is cut. A dry run says how to see all.]`
        : text,
    );
    throw new NeedsConfirmation([`${CHANGED} ${preview}`, ...details].join('\n'));
  }

  get #shown(): ShownPlans {
    const { principal, via, session, tool } = this.#call.record;
    return new ShownPlans(this.#context.settings.stateDir, [principal, via, this.#call.caller.dialog, session, tool]);
  }

  #recordAllowed(details: { by: string }): void {
    this.#context.audit.require({ event: 'confirmation', ...this.#call.record, ...details, outcome: 'allowed' });
  }

  #needed(act: Act): Confirmation {
    const { profile, direct, via, byToken, triedBy } = this.#call.caller;
    if (triedBy && act.dryRun) return 'nothing';
    const needed = confirmationFor(profile.confirmation, act);
    // A request with a token is its own confirmation, unless tokens are not to approve.
    const isOwnYes = direct && !((via === 'http' || byToken) && this.#context.settings.approvals.by === 'console');
    return needed === 'person' && act.kind === 'files' && isOwnYes ? 'confirm' : needed;
  }

  async #questionOf({ preview, parts }: Proposal): Promise<Question> {
    const { tool, session } = this.#call.record;
    return {
      heading: `Allow ${tool} in ${session ? `the session ${session}` : 'a sandbox of its own'}?`,
      parts: [{ title: 'Effect', text: preview }, ...((await parts?.()) ?? [])],
    };
  }
}
