import { once } from 'node:events';
import { z } from 'zod';
import { PymcpError } from '../../base/errors.ts';
import { randomName } from '../../base/files.ts';
import { MB } from '../../base/text.ts';
import { type Deferred, deferred, ignore, within } from '../../base/waiting.ts';
import { type Execution, execute } from '../../core/execution/execute.ts';
import { type GuardedPath, guardPath, isWithin } from '../../fs-guard/path.ts';
import { checkedEntries } from '../../fs-guard/repack.ts';
import { parseRequirement, type Requirement } from '../../core/packages/requirement.ts';
import { type Call, NeedsAnswer } from '../../core/call.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { ChannelStream } from '../../sandbox/stream.ts';
import { upload } from '../../sandbox/transfer.ts';
import { failedOutcome, type Outcome } from '../../core/jobs/job.ts';
import { CHECKPOINT_MS } from '../../core/jobs/supervise.ts';
import { conclude } from '../../tools/invoke.ts';
import { audited } from './file-routes.ts';
import { clearLeftovers, folderOfRun, removeFiles } from '../../core/execution/program-files.ts';
import { type RunEvent, runBody, UPLOADS } from './run-messages.ts';
import { bodyOf, callFor, readJson, sendJson, type Visit, wholeBody } from './context.ts';

const KEEP_ALIVE_MS = 15_000;
const ANSWER_MS = 600_000;
/** Past the timeout, an unread output is given up before the sandbox would be, for not answering. */
const UNREAD_MS = CHECKPOINT_MS - 60_000;
const runs = new Map<string, Run>();

/** A program of the command line's. Its response is a stream of events, and closing that stops it. */
export async function startRun(visit: Visit): Promise<void> {
  const parsed = runBody.safeParse(await readJson(visit));
  if (!parsed.success) throw new PymcpError('invalid_argument', z.prettifyError(parsed.error));
  if ((parsed.data.code === undefined) === (parsed.data.script === undefined))
    throw new PymcpError('invalid_argument', 'Give one of `code` and `script`.');
  const run = new Run(visit, parsed.data);
  const beat = setInterval(() => visit.response.write('\n'), KEEP_ALIVE_MS);
  runs.set(run.id, run);
  try {
    await run.carryOut();
  } finally {
    runs.delete(run.id);
    clearInterval(beat);
  }
}

/** What goes to a run travels in requests of its own, as proxies do not carry one request both ways at once. */
export async function feedRun(visit: Visit, id: string, what: string): Promise<void> {
  const run = runs.get(id);
  if (run?.principal !== visit.profile.principal)
    throw new PymcpError('unknown_job', 'There is no such run, or it has ended.');
  if (what === 'files') await run.receiveFiles(visit);
  else if (what === 'stdin') await run.receiveInput(await wholeBody(visit, 2 * MB));
  else if (what === 'answer') run.awaiting('answer').resolve((await readJson(visit)) === true);
  else run.interrupt();
  sendJson(visit.response, 200, { status: 'ok' });
}

class Run {
  readonly id = randomName(12);
  readonly principal: string;
  interrupt: () => void = ignore;
  readonly #visit: Visit;
  readonly #order: z.output<typeof runBody>;
  readonly #call: Call;
  readonly #approved = new Set<string>();
  readonly #folder = folderOfRun(this.id);
  #overdue: NodeJS.Timeout | undefined;
  #input: ChannelStream | undefined;
  readonly #outputs: Promise<void>[] = [];
  /** The client's next word: that its files are there, or the person's answer. */
  #awaited: { what: 'files' | 'answer'; word: Deferred<boolean> } | undefined;

  constructor(visit: Visit, order: z.output<typeof runBody>) {
    const { session, environment, dry_run } = order;
    this.principal = visit.profile.principal;
    this.#visit = visit;
    this.#order = order;
    this.#call = callFor(
      visit,
      'run',
      { session, environment, dry_run, ephemeral: session === undefined },
      this.#approved,
    );
    visit.response.once('close', () => this.#awaited?.word.resolve(false));
  }

  async carryOut(): Promise<void> {
    const { response } = this.#visit;
    response.writeHead(200, { 'content-type': 'application/x-ndjson', 'x-accel-buffering': 'no' });
    try {
      // The session is let go first, as the last of the output may be read much later.
      const result = await this.#result().finally(() => this.#call.end());
      await Promise.all(this.#outputs);
      this.#send({ result });
    } finally {
      response.end();
    }
  }

  awaiting(what: 'files' | 'answer'): Deferred<boolean> {
    if (this.#awaited?.what !== what) throw new PymcpError('invalid_argument', `This run expects no ${what} now.`);
    return this.#awaited.word;
  }

  async receiveFiles(visit: Visit): Promise<void> {
    const awaited = this.awaiting('files');
    const { signal } = this.#call.caller;
    const send = async (): Promise<number> =>
      (await upload(await this.#call.sandbox(), this.#folder, checkedEntries(bodyOf(visit)), 'run', signal)).bytes;
    const sent = audited(this.#call, 'in', send);
    sent.then(() => awaited.resolve(true), awaited.reject);
    await sent;
  }

  /** Answers once the program's pipe has room, which paces the sender. Nothing stands for the end. */
  async receiveInput(bytes: Buffer): Promise<void> {
    const input = this.#input;
    if (!input?.writable) throw new PymcpError('transfer_aborted', 'The program takes no input now.');
    if (input.writableNeedDrain)
      throw new PymcpError(
        'session_busy',
        'The last input has not been taken yet.',
        'Wait for each answer before sending more.',
      );
    if (bytes.length === 0) input.end();
    else if (!input.write(bytes)) await drained(input);
  }

  async #result(): Promise<RunEvent['result']> {
    const began = performance.now();
    const outcome = await this.#steps().catch(failedOutcome);
    clearTimeout(this.#overdue);
    this.#input?.destroy();
    const sandbox = this.#call.opened?.live;
    if (sandbox && this.#leavesFiles) await removeFiles(sandbox, this.#folder);
    return conclude(this.#call, outcome, began).fields;
  }

  get #leavesFiles(): boolean {
    return this.#order.upload && this.#order.session !== undefined;
  }

  async #steps(): Promise<Outcome> {
    const execution = this.#execution();
    const sandbox = await this.#call.sandbox();
    if (this.#leavesFiles) await clearLeftovers(sandbox);
    if (!this.#order.upload) this.#send({ run: this.id });
    else if (!(await this.#hear('files', { run: this.id })))
      throw new PymcpError('transfer_aborted', "The program's files did not arrive.");
    for (;;) {
      try {
        return await execute(this.#call, execution);
      } catch (error) {
        if (!(error instanceof NeedsAnswer)) throw error;
        if (await this.#hear('answer', { question: await this.#call.word(error) })) this.#approved.add(error.digest);
        else throw this.#declined(error.digest);
      }
    }
  }

  #declined(question: string): PymcpError {
    this.#call.runtime.audit.note(this.#call.entry('confirmation', 'declined', { question }));
    return new PymcpError(
      'confirmation_declined',
      'The policy has a person confirm this, and none did. Nothing ran.',
      'Run it from a terminal, and answer yes.',
    );
  }

  async #hear(what: 'files' | 'answer', event: RunEvent): Promise<boolean | undefined> {
    if (this.#call.caller.signal.aborted) return false;
    this.#awaited = { what, word: deferred<boolean>() };
    this.#send(event);
    return within(ANSWER_MS, this.#awaited.word.promise).finally(() => {
      this.#awaited = undefined;
    });
  }

  #execution(): Execution {
    const { code, script, args, pythonpath, requirements, constraints, timeout_secs } = this.#order;
    const placed = (path: string): GuardedPath =>
      guardPath(isWithin(path, UPLOADS) ? this.#folder + path.slice(UPLOADS.length) : path, this.#visit.profile.roots);
    const wanted = requirements.map(({ text, editable }): Requirement => {
      const requirement = parseRequirement(text, editable);
      return requirement.kind === 'path' ? { ...requirement, path: placed(requirement.path) } : requirement;
    });
    const limits = constraints.flatMap((text) => (parseRequirement(text).kind === 'path' ? [] : text));
    return {
      request: {
        kind: 'subprocess',
        code,
        script_path: script === undefined ? undefined : placed(script),
        args,
        path: pythonpath.map(placed),
      },
      dependencies: wanted.length > 0 ? { requirements: wanted, constraints: limits, notices: [] } : undefined,
      timeoutSecs: timeout_secs,
      waitSecs: Infinity,
      attach: (sandbox) => this.#attach(sandbox),
    };
  }

  #attach(sandbox: Sandbox): ReturnType<NonNullable<Execution['attach']>> {
    const open = (name: 'stdout' | 'stderr'): number => {
      const stream = sandbox.channel.openStream();
      this.#outputs.push(this.#forward(name, stream).catch(ignore));
      return stream.id;
    };
    this.#input = sandbox.channel.openStream();
    return {
      streams: { input: this.#input.id, output: this.#order.capture ? undefined : [open('stdout'), open('stderr')] },
      onStart: (run) => {
        this.interrupt = () => void sandbox.call('stop', { run, reason: 'interrupt' }).catch(ignore);
        const { response } = this.#visit;
        const giveUp = (): unknown => response.writableNeedDrain && response.destroy();
        this.#overdue = setTimeout(giveUp, this.#order.timeout_secs * 1000 + UNREAD_MS);
        this.#send({ started: true });
      },
    };
  }

  async #forward(name: 'stdout' | 'stderr', stream: ChannelStream): Promise<void> {
    const { response, runtime } = this.#visit;
    for await (const chunk of runtime.passedSecrets.maskStream(stream)) {
      if (!this.#send({ [name]: chunk.toString('base64') }) && !response.destroyed) await drained(response);
    }
  }

  #send(event: RunEvent): boolean {
    return this.#visit.response.write(`${JSON.stringify(event)}\n`);
  }
}

async function drained(stream: NodeJS.EventEmitter): Promise<void> {
  const settled = new AbortController();
  const { signal } = settled;
  await Promise.race([once(stream, 'drain', { signal }), once(stream, 'close', { signal })]).finally(() =>
    settled.abort(),
  );
}
