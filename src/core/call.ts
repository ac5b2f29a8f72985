import { asPymcpError, hasCode, messageOf, PymcpError } from '../base/errors.ts';
import { randomName } from '../base/files.ts';
import { sha256, shorten } from '../base/text.ts';
import { type GuardedPath, guardPath, isWithin, outside } from '../fs-guard/path.ts';
import type { Profile } from '../policy/profile.ts';
import type { Changes, ReplyTo } from '../sandbox/messages.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Inbox } from '../sessions/inbox.ts';
import type { Session } from '../sessions/session.ts';
import type { CallRecord } from '../telemetry/events.ts';
import type { Log } from '../telemetry/log.ts';
import type { Asking } from './approval/approvals.ts';
import type { AskingContext } from './approval/asking.ts';
import { Gate } from './approval/gate.ts';
import { type Caller, type CommonArguments, newSessionName } from './caller.ts';
import { closedInShare, inShare } from './execution/hints.ts';
import type { Job } from './jobs/job.ts';
import { queueOf } from './jobs/queue.ts';
import type { Step } from './jobs/step.ts';
import { Abandoned, errorCodeOf, NeedsConfirmation, type Outcome, outcomeOf, type Picture } from './outcome.ts';
import type { Uses } from './services.ts';

export interface CallContext extends AskingContext, Uses<'sessions'> {
  server: string;
  timelines: { add(call: Call): void };
  log: Log;
  isDraining: () => boolean;
  profileOf: (principal: string) => Profile;
}

/** What the console and the command line do to look at a session. */
const LOOKING = /^(console .*|list_directory|read_file|download|diff)$/;

let count = 0;

/** One call of an operation: its session, its gate, and what the audit log says of it. */
export class Call {
  readonly number = ++count;
  /** Unique in this installation. It begins with the server's. */
  readonly id: string;
  readonly caller: Caller;
  readonly tool: string;
  readonly gate: Gate;
  readonly notices: string[] = [];
  readonly pictures: Picture[] = [];
  /** For the audit log, beside who and which tool. */
  readonly details: Record<string, unknown> = {};
  /** Its work, if that may wait or outlast it. */
  job: Job | undefined;
  /** Its place among the session's calls, where a person is asked. */
  step: Step | undefined;
  /** Runs it again as a dry run, for an approver. */
  tryOut: Asking['tryOut'];
  /** Whether it may have left a checkpoint. That of an execution is known. */
  labelled = false;
  checkpoint: number | undefined;
  /** For the console's timeline. */
  code: string | undefined;
  /** For the notebook: what its code was given, as masked JSON. It is empty if that was too large to keep. */
  inputs: string | undefined;
  /** Set if it is one of a person's files, which the timeline gathers. `placed` is set once the file is there. */
  upload: { placed?: ReplyTo<'add'> } | undefined;
  /** Once the session is open. */
  opened: Session | undefined;
  /** That of its session, or of the job that it asks about. */
  inbox: Inbox | undefined;
  readonly #context: CallContext;
  readonly #args: CommonArguments;
  #release: (() => void) | undefined;

  constructor(context: CallContext, caller: Caller, tool: string, args: CommonArguments) {
    this.#context = context;
    this.id = `${context.server}-${this.number}`;
    this.caller = caller;
    this.tool = tool;
    this.#args = args;
    this.gate = new Gate(context, this, args.confirm === true || caller.direct === true);
  }

  get dryRun(): boolean {
    return this.#args.dry_run ?? false;
  }

  /** Aborted when its work is no longer wanted. A request's own signal also fires once it has been answered. */
  get signal(): AbortSignal {
    return this.job?.signal ?? this.caller.signal;
  }

  /** By the console, the command line or a link, and not an agent's or a program's. */
  get isByPerson(): boolean {
    return this.caller.direct === true || this.caller.via === 'console';
  }

  get isOnlyLooking(): boolean {
    const isPreview = this.caller.via === 'console' && this.dryRun && !this.caller.triedBy;
    return isPreview || (this.isByPerson && LOOKING.test(this.tool));
  }

  get record(): CallRecord {
    const { profile, via, peer } = this.caller;
    return {
      principal: profile.principal,
      via,
      ...peer,
      session: this.opened?.name,
      owner: this.#args.owner,
      tool: this.tool,
      dry_run: this.dryRun || undefined,
      approver: this.caller.triedBy,
      ...this.details,
    };
  }

  path(text: string): GuardedPath {
    this.details.path ??= shorten(text, 500);
    return guardPath(text, this.caller.profile.roots);
  }

  /** Names a checkpoint. The guest keeps what follows the NUL apart, and finds a call's checkpoints by it. */
  label(text: string): string {
    this.labelled = true;
    this.#noteUnplannedWrite();
    return `${text}\0${this.id}`;
  }

  /** When its work has ended. The audit log then says what it deleted. */
  noteOutcome(outcome: Outcome<{ changes?: Changes }>): void {
    if (!this.labelled || this.dryRun) return;
    this.#noteUnplannedWrite();
    const { deleted = [], counts } = outcome.changes ?? {};
    if (deleted.length > 0)
      Object.assign(this.details, {
        deleted: deleted.map((path) => shorten(path, 500)),
        deleted_count: counts?.deleted,
      });
  }

  noteCode(code: string): void {
    this.code = code;
    this.details.code_sha256 = sha256(code);
    if (this.#context.settings.audit.code === 'text') this.details.code = code;
  }

  /** It is not idle until this call ends. */
  async session({ mustExist = false, name = this.#args.session } = {}): Promise<Session> {
    if (!this.opened) {
      let found = await this.#open(name, mustExist);
      // It can be released for idleness between being found and being retained.
      if (found.released) found = await this.#open(name, mustExist);
      found.hasAgent ||= !this.isByPerson;
      [this.opened, this.inbox] = [found, found.inbox];
      this.#release = this.opened.retain(this.isOnlyLooking);
      this.#context.timelines.add(this);
    }
    return this.opened;
  }

  async sandbox(): Promise<Sandbox> {
    const sandbox = await (await this.session()).sandbox();
    if (this.signal.aborted) throw new Abandoned();
    return sandbox;
  }

  /** What the caller is told of an error that ended the call, or its job. */
  outcomeOf<Fields>(error: unknown): Outcome<Fields> {
    if (!(error instanceof PymcpError || error instanceof NeedsConfirmation))
      this.#context.log.error('A call failed.', { tool: this.tool, stack: (error as Error)?.stack });
    const shared =
      hasCode(error, 'not_found', 'path_outside_workspace') &&
      inShare(String(this.details.path), this.caller.profile.shares);
    if (shared)
      return outcomeOf(
        new PymcpError(
          asPymcpError(error).code,
          `That is a path on the host. In the sandbox it is ${shared}.`,
          'Use that path.',
        ),
      );
    const { path } = this.details;
    if (
      hasCode(error, 'permission_denied') &&
      this.caller.profile.roots.shares.some((share) => isWithin(String(path), share))
    )
      return outcomeOf(closedInShare(asPymcpError(error)));
    // The guest, which finds the links that lead outside, does not say how to bring a file in.
    const bare = hasCode(error, 'path_outside_workspace') && !messageOf(error).includes('The workspace is');
    return outcomeOf(bare ? outside(messageOf(error), this.caller.profile.roots) : error);
  }

  /** Those that waited for the session's next result. Nobody may come back for the result of an unanswered question. */
  takeSessionNotices(outcome: Outcome): string[] {
    const unread = this.caller.leavesNotices || errorCodeOf(outcome) === 'confirmation_unanswered';
    if (unread || !this.opened) return [];
    return this.opened.takeNotices();
  }

  /** They go only into an answer, since nobody need read a job's outcome. */
  takeInbox(outcome: Outcome): string[] {
    const unread = this.caller.leavesNotices || this.caller.signal.aborted || this.isByPerson;
    return unread || errorCodeOf(outcome) === 'confirmation_unanswered' ? [] : (this.inbox?.take() ?? []);
  }

  end(): void {
    this.#release?.();
    this.#release = undefined;
  }

  /** What code and installers write is not put to the person, and so changes no question. */
  #noteUnplannedWrite(): void {
    const isShown = this.step?.write ?? ['python', 'shell', 'install'].includes(this.job?.kind ?? '');
    if (this.opened && this.gate.asksPerson && !isShown && !this.dryRun) queueOf(this.opened).unplannedWrites++;
  }

  async #open(asked: string | undefined, mustExist: boolean): Promise<Session> {
    const { environment, ephemeral, owner } = this.#args;
    const { defaultSession } = this.caller;
    const profile = owner === undefined ? this.caller.profile : this.#context.profileOf(owner);
    if (this.#context.isDraining())
      throw new PymcpError('shutting_down', 'The server is shutting down, and begins no new work.');
    const sessions = await this.#context.sessions();
    if (ephemeral) {
      if (asked !== undefined) this.notices.push('`session` is not used: an ephemeral run has a sandbox of its own.');
      return sessions.ephemeral(profile, environment);
    }
    const name = asked === 'new' && !mustExist ? newSessionName() : (asked ?? defaultSession.name);
    if (asked === undefined && defaultSession.made && !this.caller.direct)
      this.notices.push(
        `This call has no \`session\`, so it ran in the default session, which other chats share. To use the one that "new" made for this chat, pass its name; the latest is "${defaultSession.made}".`,
      );
    try {
      // Only a token of the owner's own says what their groups are now.
      const current = this.caller.via === 'http' && profile === this.caller.profile;
      const isTyped = asked !== undefined && asked !== 'new';
      const forAgent = !this.isByPerson;
      const session = await sessions.open(profile, name, { environment, mustExist, current, isTyped, forAgent });
      if (asked === 'new') defaultSession.made = name;
      if (asked === 'new' && defaultSession.isChat)
        this.notices.push(
          "This session is new and empty. Leave `session` out to use the chat's own, which has the user's files.",
        );
      return session;
    } catch (error) {
      if (asked !== undefined || defaultSession.isChat || !hasCode(error, 'session_held')) throw error;
      if (defaultSession.name === name) defaultSession.name = `${name.slice(0, 53)}-${randomName(5)}`;
      this.notices.push(
        `Another server holds the default session ${name}, so this one uses ${defaultSession.name}, which starts empty.`,
      );
      return sessions.open(profile, defaultSession.name, { environment });
    }
  }
}
