import { setImmediate as nextTurn } from 'node:timers/promises';
import { inputsOf, partsOf, unreviewedFiles } from '../approval/parts.ts';
import type { Part } from '../approval/question.ts';
import { hasCode, PymcpError } from '../../base/errors.ts';
import { encodeJson } from '../../base/json.ts';
import { shorten } from '../../base/text.ts';
import { shownPath } from '../../fs-guard/path.ts';
import type { RequirementSet } from '../packages/requirements-file.ts';
import type { Call } from '../call.ts';
import type { Held, HoldReason, RunRequest } from '../../sandbox/messages.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Job, Outcome } from '../jobs/job.ts';
import type { Session } from '../../sessions/session.ts';
import { type Supervised, supervise } from '../jobs/supervise.ts';
import { runAsJob } from '../jobs/as-job.ts';
import { type Ending, outcomeOfLoss, outcomeOfRun } from './run-outcome.ts';

export interface Execution {
  request: Omit<RunRequest, 'label' | 'hold' | 'dry' | 'last' | 'digest' | 'reviewed' | 'streams'>;
  /** To install first. */
  dependencies?: RequirementSet;
  timeoutSecs: number;
  waitSecs: number;
  /** For the command line: opens the program's streams, just before it starts. */
  attach?: (sandbox: Sandbox) => { streams: RunRequest['streams']; onStart: (run: number) => void };
}

const MAX_ATTEMPTS = 3;
const PAUSES: HoldReason[] = ['findings', 'imports', 'script_block'];

/** Runs Python or a shell command: screen, gate, install, run. */
export async function execute(call: Call, execution: Execution): Promise<Outcome> {
  const { kind, code, script_path: script } = execution.request;
  // Parsing it has taken a turn of its own already.
  if (code && code.length > 1 << 16) await nextTurn();
  if (code !== undefined) call.noteCode(code);
  const summary = script ? shownPath(script) : (code ?? '').slice(0, 2000).trim().replace(/\s+/g, ' ');
  return runAsJob(call, {
    kind: kind === 'shell' ? 'shell' : 'python',
    summary,
    waitSecs: execution.waitSecs,
    run: async (job, session) => {
      try {
        if (kind === 'inline') await session.interpreter.take(job);
        const outcome = await new Steps(call, session, job, execution).run();
        const { status, duration_ms, peak_memory_mb } = outcome as Outcome & {
          duration_ms?: number;
          peak_memory_mb?: number;
        };
        if (duration_ms !== undefined) {
          call.runtime.metrics.countExecution(job.principal, {
            tool: call.tool,
            session: session.name,
            status,
            duration_ms,
            peak_memory_mb,
          });
        }
        return outcome;
      } finally {
        session.interpreter.leave(job);
      }
    },
  });
}

class Steps {
  readonly #call: Call;
  readonly #session: Session;
  readonly #job: Job;
  readonly #execution: Execution;
  #running: Supervised<'run'> | undefined;
  #began = Date.now();
  #reviewed: number | undefined;
  /** The request, if it may be large. It is then encoded once, ahead, and goes as the message's body. */
  #encoded: Buffer[] | undefined;

  constructor(call: Call, session: Session, job: Job, execution: Execution) {
    this.#call = call;
    this.#session = session;
    this.#job = job;
    this.#execution = execution;
  }

  /** What changes between the person's yes and the run is put to them anew. A program's streams open only once. */
  async run(): Promise<Outcome> {
    const { request } = this.#execution;
    const { stdin, args, env, globals, code = '' } = request;
    if (stdin || args || env || globals || code.length > 1 << 16) this.#encoded = await encodeJson(request);
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#attempt();
      } catch (error) {
        const again = this.#call.asksPerson && !this.#execution.attach && attempt < MAX_ATTEMPTS;
        if (!again || !hasCode(error, 'file_changed')) throw error;
      }
    }
  }

  async #attempt(): Promise<Outcome> {
    const { request, dependencies, waitSecs, attach } = this.#execution;
    if (request.kind === 'shell') {
      const command = request.code ?? '';
      const shown = this.#call.asksPerson ? '.' : `:\n${excerpt(command)}`;
      const parts = (): Part[] => partsOf({ Command: command });
      await this.#gate(await this.#session.sandbox(), true, `Would ${this.#verb} the shell command${shown}`, parts);
    }
    if (this.#job.cancelled) return { status: 'cancelled' };
    const sandbox = await this.#session.sandbox();
    if (this.#job.cancelled) return { status: 'cancelled' };
    // Most code has nothing to confirm or install, and runs in the same round trip in which it is screened.
    const reviewFirst =
      dependencies || attach || request.script_path || waitSecs === 0 || !this.#call.isCleared(this.#act(false));
    try {
      const first = await this.#send(sandbox, request.kind === 'shell' ? [] : reviewFirst ? ['always'] : PAUSES);
      const stop = first.held && (await this.#prepare(sandbox, first.held, first.body));
      if (stop) return stop;
      const { ran } = first.held ? await this.#send(sandbox, [], first.held.digest) : first;
      if (!ran) throw new PymcpError('internal_error', 'The sandbox neither ran the code nor said why.');
      return await outcomeOfRun(ran, this.#ending(sandbox));
    } catch (error) {
      if (!hasCode(error, 'sandbox_lost')) throw error;
      return outcomeOfLoss(error, this.#running?.stopReason, this.#ending(sandbox));
    }
  }

  /** Returns an outcome if the code is not to run after all. */
  async #prepare(sandbox: Sandbox, held: Held, script: Buffer): Promise<Outcome | undefined> {
    const { dependencies, request } = this.#execution;
    const code = request.code ?? script.toString();
    if (request.script_path) this.#call.noteCode(code);
    const destructive = held.findings.length > 0 && this.#session.name !== undefined;
    const parts = (): Part[] =>
      partsOf({
        // To Python, unlike a shell, the two line ends are the same.
        Code: code.replaceAll('\r\n', '\n'),
        'Packages to install first (dependencies)': dependencies?.requirements.map(({ text }) => text).join('\n'),
        'Constraints on them': dependencies?.constraints.join('\n'),
        'Imports whose packages are installed first': held.imports.join('\n'),
      });
    await this.#gate(sandbox, destructive, this.#preview(held), parts);
    if (dependencies || held.imports.length > 0 || held.script_block !== undefined) {
      const { provide } = await import('./dependencies.ts');
      const review = async (): Promise<string[]> =>
        (await this.#send(sandbox, ['always'], held.digest)).held?.imports ?? [];
      const stop = await provide(
        { call: this.#call, session: this.#session, sandbox, job: this.#job },
        { held, given: dependencies, review },
      );
      if (stop) return stop;
    }
    return this.#job.cancelled ? { status: 'cancelled' } : undefined;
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

  #act(destructive: boolean): { kind: 'execution'; destructive: boolean; dryRun: boolean } {
    return { kind: 'execution', destructive, dryRun: this.#call.dryRun };
  }

  async #gate(sandbox: Sandbox, destructive: boolean, preview: string, parts: () => Part[]): Promise<void> {
    if (!this.#call.asksPerson) return this.#call.gate(this.#act(destructive), preview);
    const { request, attach } = this.#execution;
    const files = await unreviewedFiles(sandbox);
    const streamed = attach ? ' Its standard input comes from the command line, and is not shown.' : '';
    this.#call.gate(this.#act(destructive), preview + streamed, [...parts(), ...inputsOf(request), ...files.parts]);
    this.#reviewed = files.count;
  }

  #send(sandbox: Sandbox, hold: HoldReason[], digest?: string): Supervised<'run'>['reply'] {
    const { request, timeoutSecs, attach } = this.#execution;
    const willRun = !hold.includes('always');
    const attached = willRun ? attach?.(sandbox) : undefined;
    const label = `${this.#call.tool}: ${shorten(this.#job.summary, 60)}`;
    const dry = this.#call.dryRun || undefined;
    const last = this.#session.name === undefined || undefined;
    this.#began = Date.now();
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
        last,
        streams: attached?.streams,
        ...(this.#encoded ? { kind: request.kind } : request),
      },
      timeoutSecs * 1000,
      this.#encoded,
    );
    attached?.onStart(this.#running.id);
    if (willRun) this.#job.markUnderWay();
    return this.#running.reply;
  }

  #ending(sandbox: Sandbox): Ending {
    const { request, timeoutSecs } = this.#execution;
    const plain = this.#call.caller.plain ?? false;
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
