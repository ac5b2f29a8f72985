import { setImmediate as nextTurn } from 'node:timers/promises';
import { hasCode, PymcpError } from '../../base/errors.ts';
import { encodeJson } from '../../base/json.ts';
import { shorten } from '../../base/text.ts';
import { ignore } from '../../base/waiting.ts';
import { shownPath } from '../../fs-guard/path.ts';
import type { Act } from '../../policy/gate.ts';
import type { Held, HoldReason, ReplyTo, RunRequest } from '../../sandbox/messages.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Reached } from '../../sessions/reach.ts';
import type { Session } from '../../sessions/session.ts';
import type { Proposal } from '../approval/gate.ts';
import { inputsOf, partsOf, unreviewedFiles } from '../approval/parts.ts';
import type { Part } from '../approval/question.ts';
import type { Call } from '../call.ts';
import { type JobServices, runAsJob } from '../jobs/as-job.ts';
import type { Job } from '../jobs/job.ts';
import { queueOf } from '../jobs/queue.ts';
import type { JobReport } from '../jobs/report.ts';
import { supervise, type Supervised } from '../jobs/supervise.ts';
import { Abandoned, type Outcome } from '../outcome.ts';
import type { InstallServices, JobScope } from '../packages/gated-install.ts';
import type { RequirementSet } from '../packages/requirements-file.ts';
import { hiddenIn } from './hints.ts';
import { loadVariables, LostInLoading } from './load-variables.ts';
import { type Ending, outcomeOfLoss, outcomeOfRun, type RunFields } from './run-outcome.ts';
import { issueTicket } from './tickets.ts';

export interface Execution {
  request: Omit<RunRequest, 'label' | 'hold' | 'dry' | 'whole' | 'last' | 'digest' | 'reviewed' | 'streams' | 'ticket'>;
  /** To install first. */
  dependencies?: RequirementSet;
  timeoutSecs: number;
  waitSecs: number | undefined;
  /** For the command line: opens the program's streams, just before it starts. */
  attach?: (sandbox: Sandbox) => { streams: RunRequest['streams']; onStart: (run: number) => void };
}

const MAX_ATTEMPTS = 3;
const KEPT_INPUT_BYTES = 200_000;
const PAUSES: HoldReason[] = ['findings', 'imports', 'helpers', 'script_block'];

export type ExecutionServices = JobServices & InstallServices;
export type ExecutionFields = RunFields & JobReport;

/** Runs Python or a shell command: static check, approval, install, run. */
export async function execute(
  call: Call,
  execution: Execution,
  services: ExecutionServices,
): Promise<Outcome<ExecutionFields>> {
  const { kind, code, script_path: script } = execution.request;
  // Parsing it has taken a turn of its own already.
  if (code && code.length > 1 << 16 && !call.gate.asksPerson) await nextTurn();
  if (code !== undefined) call.noteCode(code);
  const summary = script ? shownPath(script) : (code ?? '').slice(0, 2000).trim().replace(/\s+/g, ' ');
  const run = async (job: Job, session: Session): Promise<Outcome<RunFields>> => {
    using ticket = session.profile.mcpServers.length > 0 ? issueTicket(call, session) : undefined;
    const outcome = await new ExecutionRun({ call, session, job, services }, execution, ticket?.id).run();
    const { status, duration_ms, peak_memory_mb } = outcome;
    if (duration_ms !== undefined) {
      const sample = { tool: call.tool, session: session.name, status, duration_ms, peak_memory_mb };
      services.events.emit('executionEnded', job.principal, sample);
    }
    return outcome;
  };
  return runAsJob(
    call,
    { kind: kind === 'shell' ? 'shell' : 'python', summary, waitSecs: execution.waitSecs, run },
    services,
  );
}

/** Ends the steps with the outcome of the install. */
class DependenciesFailed extends Error {
  readonly outcome: Outcome<RunFields>;

  constructor(outcome: Outcome<RunFields>) {
    super('The dependencies could not be installed.');
    this.outcome = outcome;
  }
}

type Scope = JobScope & { services: ExecutionServices };

class ExecutionRun {
  readonly #scope: Scope;
  readonly #call: Call;
  readonly #session: Session;
  readonly #job: Job;
  readonly #execution: Execution;
  readonly #ticket: string | undefined;
  /** Ends the watch that begins when the code is sent. */
  #takeReached: (() => Reached | undefined) | undefined;
  #running: Supervised<'run'> | undefined;
  #sandbox: Sandbox | undefined;
  #began = Date.now();
  #reviewed: number | undefined;
  /** The request, if it may be large. It is then encoded once, ahead, and goes as the message's body. */
  #encoded: Buffer[] | undefined;

  constructor(scope: Scope, execution: Execution, ticket: string | undefined) {
    this.#ticket = ticket;
    this.#scope = scope;
    this.#call = scope.call;
    this.#session = scope.session;
    this.#job = scope.job;
    this.#execution = execution;
  }

  /** What changes between the person's approval and the run is put to them again. A program's streams open only once. */
  async run(): Promise<Outcome<RunFields>> {
    const { request } = this.#execution;
    const { stdin, args, env, globals, code = '' } = request;
    // While a person decides, it is its place in the queue that keeps the order.
    if (!this.#call.step) await this.#takeInterpreter();
    else if (request.kind === 'inline' && this.#call.step.waitingFor.length === 0)
      queueOf(this.#session).requireFree(this.#job, 'interpreter');
    if (stdin || args || env || globals || code.length > 1 << 16) this.#encoded = await encodeJson(request);
    if (!this.#call.dryRun) this.#call.inputs = await this.#inputs();
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#attempt();
      } catch (error) {
        if (error instanceof LostInLoading && attempt < MAX_ATTEMPTS) continue;
        const again = this.#call.gate.asksPerson && !this.#execution.attach && attempt < MAX_ATTEMPTS;
        if (!again || !hasCode(error, 'file_changed')) throw error;
      }
    }
  }

  async #inputs(): Promise<string | undefined> {
    const { stdin, args, env, globals, cwd, script_path } = this.#execution.request;
    const given = { stdin, args, env, globals, cwd, script_path };
    if (!Object.values(given).some(Boolean)) return undefined;
    if ((this.#encoded ?? []).reduce((sum, { length }) => sum + length, 0) > KEPT_INPUT_BYTES) return '';
    return Buffer.concat(await encodeJson(this.#scope.services.passedSecrets.maskData(given))).toString();
  }

  async #attempt(): Promise<Outcome<RunFields>> {
    try {
      const { ran } = await (this.#execution.request.kind === 'shell' ? this.#runShell() : this.#runPython());
      if (!ran || !this.#sandbox)
        throw new PymcpError('internal_error', 'The sandbox neither ran the code nor said why.');
      this.#call.checkpoint = ran.checkpoint;
      this.#job.notices.push(...hiddenIn(this.#call.code ?? '', this.#sandbox.hiddenNames));
      return await outcomeOfRun(ran, { ...this.#ending(this.#sandbox), reached: this.#noteReached(ran.checkpoint) });
    } catch (error) {
      if (error instanceof DependenciesFailed) return error.outcome;
      if (error instanceof LostInLoading) throw error;
      if (!this.#sandbox || !(error instanceof PymcpError) || error.code !== 'sandbox_lost') throw error;
      const ending = { ...this.#ending(this.#sandbox), reached: this.#noteReached() };
      return await outcomeOfLoss(error, this.#running?.stopReason, ending);
    } finally {
      // What no result has listed is left for the next.
      for (const host of this.#noteReached()?.hosts ?? []) this.#session.reach.note('hosts', host);
    }
  }

  async #takeInterpreter(): Promise<void> {
    if (this.#execution.request.kind === 'inline') await queueOf(this.#session).hold(this.#job, 'interpreter');
  }

  /** The sandbox keeps it with the call, for undo's preview. */
  #noteReached(checkpoint?: number): Reached | undefined {
    const reached = this.#takeReached?.();
    this.#takeReached = undefined;
    if (reached && checkpoint)
      this.#sandbox?.request('reached', { checkpoint, names: [...reached.hosts, ...reached.tools] }).catch(ignore);
    return reached;
  }

  async #runShell(): Promise<ReplyTo<'run'>> {
    const command = this.#execution.request.code ?? '';
    const shown = this.#call.gate.asksPerson ? '.' : `:\n${excerpt(command)}`;
    await this.#call.gate.pass(() =>
      this.#proposal(true, `Would ${this.#verb} the shell command${shown}`, () => partsOf({ Command: command })),
    );
    return this.#send(await this.#start(), []);
  }

  async #runPython(): Promise<ReplyTo<'run'>> {
    const { request, dependencies, waitSecs, attach } = this.#execution;
    // Most code has nothing to confirm or install, and runs in the same round trip in which it is checked.
    const checkFirst =
      dependencies || attach || request.script_path || waitSecs === 0 || !this.#call.gate.isCleared(this.#act(false));
    const first = this.#call.step
      ? undefined
      : await this.#sendLoaded(await this.#start(), checkFirst ? ['always'] : PAUSES);
    if (first && !first.held) return first;
    const { held } = await this.#call.gate.pass(async (again) =>
      this.#proposeChecked(first && !again ? first : await this.#send(await this.#start(), ['always'])),
    );
    await this.#takeInterpreter();
    const sandbox = this.#sandbox ?? (await this.#start());
    if (dependencies || held.imports.length + held.helpers.length > 0 || held.script_block !== undefined) {
      const { provide } = await import('./dependencies.ts');
      const review = async (): Promise<string[]> =>
        (await this.#send(sandbox, ['always'], held.digest)).held?.imports ?? [];
      const failure = await provide(this.#scope, sandbox, { held, given: dependencies, review });
      if (failure) {
        this.#job.notices.push('The code did not run, as its dependencies could not be installed.');
        throw new DependenciesFailed(failure);
      }
    }
    if (this.#job.cancelled) throw new Abandoned();
    return this.#sendLoaded(sandbox, [], held.digest);
  }

  /** The running sandbox, unless the job is cancelled first. */
  async #start(): Promise<Sandbox> {
    this.#sandbox = undefined;
    if (!this.#job.cancelled) this.#sandbox = await this.#session.sandbox();
    if (!this.#sandbox || this.#job.cancelled) throw new Abandoned();
    return this.#sandbox;
  }

  #proposeChecked({ held, body }: ReplyTo<'run'> & { body: Buffer }): Proposal & { held: Held } {
    if (!held) throw new PymcpError('internal_error', 'The sandbox did not check the code.');
    const { dependencies, request } = this.#execution;
    const code = request.code ?? body.toString();
    if (request.script_path) this.#call.noteCode(code);
    const destructive = held.findings.some(({ routine }) => !routine) && this.#session.name !== undefined;
    const imports = [...held.imports, ...held.helpers];
    const parts = async (): Promise<Part[]> => {
      const { partsOfInstall } = await import('./dependencies.ts');
      return [
        // To Python, unlike a shell, the two line ends are the same.
        ...partsOf({ Code: code.replaceAll('\r\n', '\n') }),
        ...(await partsOfInstall(this.#scope, await this.#start(), { held, given: dependencies })),
        ...partsOf({ 'Imports whose packages are installed first': imports.join('\n') }).map((part) => ({
          ...part,
          claims: imports.map((name) => `import ${name}`),
        })),
      ];
    };
    // What the static check finds follows from the code, and from the names that earlier calls bind.
    return { held, ...this.#proposal(destructive, this.#preview(held), parts), claims: [`run ${held.digest}`] };
  }

  #preview({ findings, digest }: Held): string {
    const { script_path: script, kind } = this.#execution.request;
    const effects = { deletes: 'deletes files', starts: 'starts a program', unknown: 'may do anything' };
    const found = findings.map(({ line, effect, call }) => `Line ${line} ${effects[effect]} (${call}).`);
    const what = script ? `the script ${shownPath(script)} (SHA-256 ${digest?.slice(0, 12)})` : 'this Python';
    const where = kind === 'subprocess' ? ' in a fresh interpreter' : '';
    return `Would ${this.#verb} ${what}${where}. ${found.join(' ')}`.trim();
  }

  get #verb(): string {
    return this.#call.dryRun ? 'try, without effect,' : 'run';
  }

  #act(destructive: boolean): Act {
    return { kind: 'execution', destructive, dryRun: this.#call.dryRun };
  }

  #proposal(destructive: boolean, preview: string, parts: () => Part[] | Promise<Part[]>): Proposal {
    const { request, attach } = this.#execution;
    const streamed = attach && this.#call.gate.asksPerson;
    return {
      act: this.#act(destructive),
      preview: streamed ? `${preview} Its standard input comes from the command line, and is not shown.` : preview,
      parts: async () => {
        const [own, files] = [await parts(), await unreviewedFiles(await this.#start())];
        this.#reviewed = files.count;
        return [...own, ...inputsOf(request), ...files.parts];
      },
    };
  }

  /** Has the saved variables loaded first, if the interpreter is new. That is no part of the code's own time. */
  async #sendLoaded(sandbox: Sandbox, hold: HoldReason[], digest?: string): Supervised<'run'>['reply'] {
    let reply = await this.#send(sandbox, hold, digest);
    for (let tries = 0; reply.load_first && tries < MAX_ATTEMPTS; tries++) {
      await loadVariables(sandbox, this.#job, this.#reviewed);
      reply = await this.#send(sandbox, hold, digest);
    }
    return reply;
  }

  #send(sandbox: Sandbox, hold: HoldReason[], digest?: string): Supervised<'run'>['reply'] {
    const { request, timeoutSecs, attach } = this.#execution;
    const willRun = !hold.includes('always');
    const attached = willRun ? attach?.(sandbox) : undefined;
    const label = this.#call.label(`${this.#call.tool}: ${shorten(this.#job.summary, 60)}`);
    const dry = this.#call.dryRun || undefined;
    const last = this.#session.name === undefined || undefined;
    this.#began = Date.now();
    if (willRun && !dry) this.#takeReached ??= this.#session.reach.watch();
    this.#running = supervise(
      sandbox,
      this.#job,
      'run',
      {
        label,
        hold,
        digest,
        reviewed: this.#reviewed,
        dry,
        whole: this.#call.caller.triedBy !== undefined || undefined,
        last,
        ticket: willRun ? this.#ticket : undefined,
        streams: attached?.streams,
        ...(this.#encoded ? { kind: request.kind } : request),
      },
      { timeoutMs: timeoutSecs * 1000, body: this.#encoded },
    );
    attached?.onStart(this.#running.id);
    if (willRun) this.#job.markUnderWay();
    return this.#running.reply;
  }

  #ending(sandbox: Sandbox): Ending {
    const { request, timeoutSecs } = this.#execution;
    const plain = this.#call.isByPerson;
    return {
      session: this.#session,
      sandbox,
      job: this.#job,
      kind: request.kind,
      dryRun: this.#call.dryRun,
      plain,
      timeoutSecs,
      began: this.#began,
    };
  }
}

const EXCERPT = 4000;

function excerpt(code: string): string {
  return code.length <= EXCERPT
    ? code
    : `${code.slice(0, EXCERPT)}\n[${code.length - EXCERPT} more characters are not shown, and would run too]`;
}
