import { inDialog, outline, READABLE_MS } from './approval/long-questions.ts';
import { digestOf, type Part, type Question } from './approval/question.ts';
import { hasCode, messageOf, PymcpError } from '../base/errors.ts';
import { randomName } from '../base/files.ts';
import { sha256, shorten } from '../base/text.ts';
import { type GuardedPath, guardPath, outside, shownPath } from '../fs-guard/path.ts';
import type { AuditEntry } from '../telemetry/audit.ts';
import { type Act, confirmationFor } from '../policy/gate.ts';
import type { Profile } from '../policy/profile.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { failedOutcome, type Outcome, type Picture } from './jobs/job.ts';
import type { Session } from '../sessions/session.ts';
import type { Runtime } from './core.ts';

/** Where a request came from. The second is only what a proxy, or the client itself, says. */
export interface Peer {
  address?: string;
  forwarded_for?: string;
}

/** Who is calling, and what the way they came by can do. */
export interface Caller {
  profile: Profile;
  via: 'stdio' | 'http' | 'cli' | 'link';
  /** For the audit trail, on HTTP. */
  peer?: Peer;
  /** A person at a shell, who needs no word about tools or variables. */
  plain?: boolean;
  /** Shared by the caller's calls. It is renamed if another server holds it. */
  defaultSession: { name: string };
  signal: AbortSignal;
  /** The digests of the questions to which the person has said yes, for this call alone. */
  approved: { has(digest: string): boolean };
  onProgress?: (text: string) => void;
  /** Where the caller reaches this server, on HTTP. */
  origin?: string;
}

/** The arguments that mean the same for every tool. */
export interface CommonArguments {
  session?: string;
  environment?: string;
  ephemeral?: boolean;
  confirm?: boolean;
  dry_run?: boolean;
}

/** Nothing was done. The message says what would be. */
export class NeedsConfirmation extends Error {}

/** Nothing was done. After the person's yes, the call is made again. */
export class NeedsAnswer extends Error {
  readonly question: Question;
  readonly digest: string;

  constructor(question: Question, digest: string) {
    super(question.heading);
    this.question = question;
    this.digest = digest;
  }
}

/** The caller has gone, and may since have asked for something that this call would overwrite. */
export class Abandoned extends PymcpError {
  constructor() {
    super('transfer_aborted', 'The client broke off its request.');
  }
}

/** One call: its session, its gate and its line in the audit trail. */
export class Call {
  readonly runtime: Runtime;
  readonly caller: Caller;
  readonly tool: string;
  readonly notices: string[] = [];
  readonly pictures: Picture[] = [];
  /** What the audit trail says of it, beside who and which tool. */
  readonly details: Record<string, unknown> = {};
  /** Once the session is open. */
  opened: Session | undefined;
  readonly #args: CommonArguments;
  #release: (() => void) | undefined;

  constructor(runtime: Runtime, caller: Caller, tool: string, args: CommonArguments) {
    this.runtime = runtime;
    this.caller = caller;
    this.tool = tool;
    this.#args = args;
  }

  get dryRun(): boolean {
    return this.#args.dry_run ?? false;
  }

  path(text: string): GuardedPath {
    this.details.path ??= shorten(text, 500);
    return guardPath(text, this.caller.profile.roots);
  }

  /** It is not idle until this call ends. */
  async session(options: { mustExist?: boolean } = {}): Promise<Session> {
    if (!this.opened) {
      let found = await this.#open(options.mustExist ?? false);
      // It can be released for idleness between being found and being retained.
      if (found.released) found = await this.#open(options.mustExist ?? false);
      this.opened = found;
      this.#release = this.opened.retain();
    }
    return this.opened;
  }

  async sandbox(): Promise<Sandbox> {
    const sandbox = await (await this.session()).sandbox();
    if (this.caller.signal.aborted) throw new Abandoned();
    return sandbox;
  }

  /** Whether `gate` would let the act pass whatever its preview. */
  isCleared(act: Act): boolean {
    const needed = confirmationFor(this.runtime.settings.confirmation, act);
    return needed === 'nothing' || (needed === 'confirm' && this.#args.confirm === true);
  }

  get asksPerson(): boolean {
    return this.runtime.settings.confirmation === 'ask';
  }

  /**
   * The one gate. It returns only if the act may go ahead, and by then the audit trail has it. A person is shown `parts`
   * too: the model has its own arguments before it.
   */
  gate(act: Act, preview: string, parts: Part[] = []): void {
    const needed = confirmationFor(this.runtime.settings.confirmation, act);
    if (needed === 'confirm' && !this.#args.confirm) throw new NeedsConfirmation(preview);
    const question = needed === 'person' ? this.#requireYes(preview, parts) : undefined;
    if (needed === 'person' || (act.destructive && !act.dryRun)) {
      const by = { nothing: 'policy', confirm: 'confirm', person: 'person' }[needed];
      this.runtime.audit.require(this.entry('confirmation', 'allowed', { by, question }));
    }
  }

  /** Whether approved work is running, which would load a file that is written now before the person has seen it. */
  get writesUnseen(): boolean {
    const { jobs, live } = this.opened ?? {};
    return this.asksPerson && !this.dryRun && (Boolean(jobs?.size) || live?.lingering === true);
  }

  /** For a write that needs no confirmation otherwise. Send it in the same turn. */
  gateWrite(path: GuardedPath, parts: () => Part[]): void {
    if (!this.writesUnseen) return;
    const preview = `Would write ${shownPath(path)} while code is running, which could load it.`;
    this.gate({ kind: 'files', destructive: true, dryRun: false }, preview, parts());
  }

  /** What the person reads: the whole question, or where to find it. */
  async word({ question: { heading, parts } }: NeedsAnswer): Promise<string> {
    const { passedSecrets, questions, links } = this.runtime;
    const { profile, origin } = this.caller;
    const masked = { heading, parts: passedSecrets.maskAll(parts) };
    const whole = inDialog(masked);
    if (whole !== undefined) return whole;
    const question = await questions.save(profile.principal, masked);
    const link = { principal: profile.principal, expires: Date.now() + READABLE_MS, question };
    return outline(masked, origin ? `${origin}/links/${links.add(link)}/question.txt` : question);
  }

  /** For the file and session tools. True if the call is a dry run, and is to stop here. */
  gateDestruction(preview: string): boolean {
    if (this.caller.signal.aborted) throw new Abandoned();
    this.gate({ kind: 'files', destructive: true, dryRun: this.dryRun }, preview);
    return this.dryRun;
  }

  /** What the caller is told of an error that ended the call, or its job. */
  outcomeOf(error: unknown): Outcome {
    if (error instanceof NeedsConfirmation) return { status: 'needs_confirmation', preview: error.message };
    if (error instanceof Abandoned) return { status: 'cancelled' };
    if (!(error instanceof PymcpError))
      this.runtime.log.error('A call failed.', { tool: this.tool, stack: (error as Error).stack });
    // The guest, which finds the links that lead outside, does not word the way in.
    const bare = hasCode(error, 'path_outside_workspace') && !messageOf(error).includes('The workspace is');
    return failedOutcome(bare ? outside(messageOf(error), this.caller.profile.roots) : error);
  }

  noteCode(code: string): void {
    this.details.code_sha256 = sha256(code);
    if (this.runtime.settings.audit.code === 'text') this.details.code = code;
  }

  entry(event: AuditEntry['event'], outcome: string, more?: object): AuditEntry {
    const { profile, via, peer } = this.caller;
    const dry_run = this.dryRun || undefined;
    return {
      event,
      principal: profile.principal,
      via,
      ...peer,
      session: this.opened?.name,
      tool: this.tool,
      dry_run,
      ...this.details,
      ...more,
      outcome,
    };
  }

  end(): void {
    this.#release?.();
    this.#release = undefined;
  }

  /** Returns the digest of what the person has approved. */
  #requireYes(preview: string, parts: Part[]): string {
    const place = this.opened?.name ? `the session ${this.opened.name}` : 'a sandbox of its own';
    const question = {
      heading: `Allow ${this.tool} in ${place}?`,
      parts: [{ title: 'Effect', text: preview }, ...parts],
    };
    const digest = digestOf(question);
    if (!this.caller.approved.has(digest)) throw new NeedsAnswer(question, digest);
    return digest;
  }

  async #open(mustExist: boolean): Promise<Session> {
    const { session: asked, environment, ephemeral } = this.#args;
    const { profile, defaultSession } = this.caller;
    if (this.runtime.draining)
      throw new PymcpError('shutting_down', 'The server is shutting down, and begins no new work.');
    const sessions = await this.runtime.sessions();
    if (ephemeral) {
      if (asked !== undefined) this.notices.push('`session` is not used: an ephemeral run has a sandbox of its own.');
      return sessions.ephemeral(profile, environment);
    }
    const name = asked === 'new' && !mustExist ? `session-${randomName(5)}` : (asked ?? defaultSession.name);
    try {
      return await sessions.open(profile, name, { environment, mustExist });
    } catch (error) {
      if (asked !== undefined || !hasCode(error, 'session_held')) throw error;
      if (defaultSession.name === name) defaultSession.name = `${name.slice(0, 53)}-${randomName(5)}`;
      this.notices.push(
        `Another server holds the default session ${name}, so this one uses ${defaultSession.name}, which starts empty.`,
      );
      return sessions.open(profile, defaultSession.name, { environment });
    }
  }
}
