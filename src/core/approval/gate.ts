import { hasCode, PymcpError } from '../../base/errors.ts';
import { shorten } from '../../base/text.ts';
import { ignore } from '../../base/waiting.ts';
import { type Act, type Confirmation, confirmationFor } from '../../policy/gate.ts';
import type { GatedCall } from './gated-call.ts';
import type { Job } from '../jobs/job.ts';
import { queueOf } from '../jobs/queue.ts';
import { Abandoned, NeedsConfirmation } from '../outcome.ts';
import { type AskingContext, requireYes } from './asking.ts';
import { Consent } from './consent.ts';
import { partsOf } from './parts.ts';
import type { Part, Question } from './question.ts';
import { type Plan, ShownPlans } from './shown-plans.ts';

/** What a call is about to do. */
export interface Proposal {
  act: Act;
  preview: string;
  /** What an approval of the preview allows, if that is not simply its words. */
  claims?: string[];
  /** Where the same arguments may come to mean something else between a preview and its approval. */
  shown?: Plan;
  /** What a person is shown too: the model has its own arguments before it. */
  parts?: () => Part[] | Promise<Part[]>;
}

/** `again` is true after a wait, when all that was found before may have changed. */
export type Propose<P> = (again: boolean) => P | Promise<P>;

const MAX_QUESTIONS = 10;
const SHOWN_DETAILS = 16_000;
const CHANGED =
  'This is not what its last preview showed, so it has to be confirmed again. If it keeps changing, stop the code that writes there.';
const SETBACKS = 'This was sent to follow calls that have not done their work';

/** Decides whether one call may act: by the policy, by `confirm`, or by a person's approval. */
export class Gate {
  readonly #context: AskingContext;
  readonly #call: GatedCall;
  readonly #confirmed: boolean;
  /** The person's last approval. */
  #consent: Consent | undefined;
  /** The last question of running code. A caller can have only one open. */
  #asking: Promise<unknown> | undefined;

  constructor(context: AskingContext, call: GatedCall, confirmed: boolean) {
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

  /** For a call of which nothing can be said until the calls before it have run. */
  async awaitTurn(): Promise<void> {
    await this.#call.step?.wait(false);
  }

  /** For a call that needs no yes, unless one before it has gone wrong. */
  async passInTurn(preview: string): Promise<void> {
    if (this.#call.step)
      await this.pass(() => ({ act: { kind: 'files', destructive: false, dryRun: false }, preview }));
  }

  /**
   * Returns the proposal only if it may go ahead now, and by then the audit log has it. A call can be asked before its
   * turn. After any wait it is proposed again, and passes only if the approval still covers it. `withdraw` takes back what
   * proposing has prepared, before a wait.
   */
  async pass<P extends Proposal>(propose: Propose<P>, withdraw?: () => unknown): Promise<P> {
    const step = this.#call.step?.hasBegun ? undefined : this.#call.step;
    for (let [round, asked, isFirst] = [0, 0, true]; asked <= MAX_QUESTIONS; round++) {
      const isEarly = step !== undefined && (await step.isEarly());
      const made = await this.#propose(() => propose(round > 0), isEarly);
      if (this.#call.signal.aborted) throw new Abandoned();
      if (made?.shown && isFirst) await this.#holdToPreview(made, made.shown);
      isFirst &&= !made;
      const needed = made && (step?.hasLostItsGround ? 'person' : this.#needed(made.act));
      if (made && needed === 'confirm' && !this.#confirmed) throw new NeedsConfirmation(made.preview);
      const setbacks = step?.setbacks ?? [];
      const asking =
        made && needed === 'person' ? await this.#propose(() => this.#consentTo(made, setbacks), isEarly) : undefined;
      if (asking && !this.#consent?.covers(asking)) {
        await withdraw?.();
        if (await this.#ask(asking, step?.setbackAfter(setbacks.length))) {
          asked++;
          await step?.wait(true, setbacks.length);
        }
      } else if (made && !isEarly && !step?.waitingFor.length && this.#trials.length === 0) {
        if (!asking && made.act.destructive && !made.act.dryRun)
          this.#recordAllowed(needed === 'confirm' ? 'confirm' : 'policy');
        if (step) step.begin();
        else if (round > 0) this.#call.job?.enter('running');
        return made;
      } else {
        await withdraw?.();
        await step?.wait(asking !== undefined, made ? setbacks.length : Infinity);
      }
    }
    throw new PymcpError('file_changed', 'What the call would do changed after each approval. Nothing was done.');
  }

  /** For an act of code that is running, and waits. An approval is for this once. `ended` says that the code has gone. */
  async passWhileRunning(proposal: Proposal, details: object, ended: AbortSignal): Promise<void> {
    const needed = this.#needed(proposal.act);
    if (needed === 'confirm' && !this.#confirmed) throw new NeedsConfirmation(proposal.preview);
    if (needed !== 'person') return this.#recordAllowed('confirm', details);
    const [question, { job }] = [await this.#questionOf(proposal, []), this.#call];
    const ask = (): Promise<unknown> =>
      requireYes(this.#context, this.#call, question, { unwanted: ended, details }).finally(
        () => job?.state === 'awaiting_approval' && job.enter('running'),
      );
    const asking = Promise.resolve(this.#asking).then(ask);
    this.#asking = asking.catch(ignore);
    await asking;
  }

  /** For a write that needs no confirmation, and may go ahead only if this returns. */
  recordBegun(event: 'call' | 'transfer', details?: object): void {
    this.#context.audit.require({ event, ...this.#call.record, ...details, outcome: 'begun' });
  }

  /** Before its turn, a call may well fail on a file that an earlier one is to make. It is then tried in its turn. */
  async #propose<T>(make: () => T | Promise<T>, isEarly: boolean): Promise<T | undefined> {
    await Promise.all(this.#trials.map(({ done }) => done));
    try {
      return await make();
    } catch (error) {
      if (hasCode(error, 'session_busy') && this.#trials.length > 0) return this.#propose(make, isEarly);
      if (!isEarly || error instanceof Abandoned) throw error;
      return undefined;
    }
  }

  /** False if the question was withdrawn, as it is `outdated`. */
  async #ask(wanted: Consent, outdated: AbortSignal | undefined): Promise<boolean> {
    const { heading, parts } = wanted.question;
    const question = { heading, parts: [...(this.#consent?.whatHasChanged(wanted) ?? []), ...parts] };
    try {
      await requireYes(this.#context, this.#call, question, { unwanted: outdated });
    } catch (error) {
      if (error instanceof Abandoned && outdated?.aborted && !this.#call.signal.aborted) return false;
      throw error;
    }
    this.#consent = wanted;
    return true;
  }

  async #consentTo(proposal: Proposal, setbacks: string[]): Promise<Consent> {
    const { opened, step } = this.#call;
    const queue = opened && queueOf(opened);
    // Before the files are looked at, so that a write which ends meanwhile is in one or the other.
    const [before, loadsFiles] = [queue?.unplannedWrites, proposal.act.kind !== 'files'];
    const writes = loadsFiles ? (step?.waitingFor.flatMap(({ write }) => write ?? []) ?? []) : [];
    const question = await this.#questionOf(proposal, setbacks);
    question.parts.push(
      ...writes.map(({ part }) => ({ ...part, title: `Before this, an earlier call ${part.title}`, claims: [] })),
    );
    return new Consent(question, () => (queue?.unplannedWrites === before ? writes : []));
  }

  async #questionOf({ preview, claims, parts }: Proposal, setbacks: string[]): Promise<Question> {
    const { tool, session } = this.#call.record;
    return {
      heading: `Allow ${tool} in ${session ? `the session ${session}` : 'a sandbox of its own'}?`,
      parts: [
        ...partsOf({ [SETBACKS]: setbacks.join('\n') }),
        { title: 'Effect', text: preview, claims },
        ...((await parts?.()) ?? []),
      ],
    };
  }

  /** An approval is for what was shown, under every preset. */
  async #holdToPreview({ act, preview, parts }: Proposal, plan: Plan): Promise<void> {
    if (this.#call.caller.triedBy) return;
    const isPreview = act.dryRun || (this.#needed(act) === 'confirm' && !this.#confirmed);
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

  /** An approver's dry runs. The sandbox does nothing else meanwhile, so a step waits for them. */
  get #trials(): Job[] {
    const { step, opened } = this.#call;
    return step && !step.hasBegun && opened ? [...queueOf(opened).trials] : [];
  }

  get #shown(): ShownPlans {
    const { principal, via, session, tool } = this.#call.record;
    return new ShownPlans(this.#context.settings.stateDir, [principal, via, this.#call.caller.dialog, session, tool]);
  }

  #recordAllowed(by: 'confirm' | 'policy', details?: object): void {
    this.#context.audit.require({ event: 'confirmation', ...this.#call.record, by, ...details, outcome: 'allowed' });
  }

  #needed(act: Act): Confirmation {
    const { profile, direct, via, byToken, triedBy } = this.#call.caller;
    if (triedBy && act.dryRun) return 'nothing';
    const needed = confirmationFor(profile.confirmation, act);
    // A request with a token is its own confirmation, unless tokens are not to approve.
    const isOwnYes = direct && !((via === 'http' || byToken) && this.#context.settings.approvals.by === 'console');
    return needed === 'person' && act.kind === 'files' && isOwnYes ? 'confirm' : needed;
  }
}
