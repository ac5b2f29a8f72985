import { once } from 'node:events';
import { z } from 'zod';
import { PymcpError } from '../../base/errors.ts';
import { randomName } from '../../base/files.ts';
import { MB } from '../../base/text.ts';
import { type Deferred, deferred, ignore, within } from '../../base/waiting.ts';
import type { ApprovalRequest } from '../../core/approval/approver.ts';
import type { Caller } from '../../core/caller.ts';
import { type ProgramStreams, runProgram, type Terminal } from '../../core/execution/run-program.ts';
import { CHECKPOINT_MS } from '../../core/jobs/supervise.ts';
import { checkedEntries } from '../../fs-guard/repack.ts';
import { bodyOf, readJson, wholeBody } from './bodies.ts';
import { callerOf, type RequestContext } from './context.ts';
import { sendJson } from './responses.ts';
import { runBody, type RunEvent } from './run-messages.ts';

const KEEP_ALIVE_MS = 15_000;
const ANSWER_MS = 600_000;
/** Past the timeout, an unread output is given up before the sandbox would be, for not answering. */
const UNREAD_MS = CHECKPOINT_MS - 60_000;

/** The command line's programs that are running. */
export class Runs {
  readonly #byId = new Map<string, Run>();

  /** The response is a stream of events, and closing that stops the program. */
  async start(context: RequestContext): Promise<void> {
    const parsed = runBody.safeParse(await readJson(context));
    if (!parsed.success) throw new PymcpError('invalid_argument', z.prettifyError(parsed.error));
    if ((parsed.data.code === undefined) === (parsed.data.script === undefined))
      throw new PymcpError('invalid_argument', 'Give one of `code` and `script`.');
    const run = new Run(context, parsed.data);
    const beat = setInterval(() => context.response.write('\n'), KEEP_ALIVE_MS);
    this.#byId.set(run.id, run);
    try {
      await run.carryOut();
    } finally {
      this.#byId.delete(run.id);
      clearInterval(beat);
    }
  }

  /** What goes to a run travels in requests of its own, as proxies do not carry one request both ways at once. */
  async feed(context: RequestContext, id: string, what: 'files' | 'stdin' | 'answer' | 'interrupt'): Promise<void> {
    const run = this.#byId.get(id);
    if (run?.principal !== context.profile.principal)
      throw new PymcpError('unknown_job', 'There is no such run, or it has ended.');
    if (what === 'files') await run.receiveFiles(context);
    else if (what === 'stdin') await run.receiveInput(await wholeBody(context, 2 * MB));
    else if (what === 'answer') run.awaiting('answer').resolve((await readJson(context)) === true);
    else run.interrupt();
    sendJson(context.response, 200, { status: 'ok' });
  }
}

/** A program's terminal, as requests and a response. */
class Run implements Terminal {
  readonly id = randomName(12);
  readonly principal: string;
  readonly #context: RequestContext;
  readonly #body: z.output<typeof runBody>;
  readonly #caller: Caller;
  readonly #outputs: Promise<void>[] = [];
  #receive: Parameters<Terminal['ready']>[0];
  #streams: ProgramStreams | undefined;
  #overdue: NodeJS.Timeout | undefined;
  /** The client's next message: that its files are there, or the person's answer. */
  #awaited: { what: 'files' | 'answer'; word: Deferred<boolean> } | undefined;

  constructor(context: RequestContext, body: z.output<typeof runBody>) {
    this.principal = context.profile.principal;
    this.#context = context;
    this.#body = body;
    this.#caller = {
      ...callerOf(context),
      leavesNotices: false,
      approver: (request) => this.#ask(request),
      onWaiting: (waiting) => this.#send({ waiting }),
    };
  }

  async carryOut(): Promise<void> {
    const { core, response } = this.#context;
    const args = { ...this.#body, ephemeral: this.#body.session === undefined, terminal: this };
    response.writeHead(200, { 'content-type': 'application/x-ndjson', 'x-accel-buffering': 'no' });
    try {
      const { result } = await core.run({ caller: this.#caller, name: 'run', operation: runProgram, args });
      clearTimeout(this.#overdue);
      // The session is idle by now, as the last of the output may be read much later.
      await Promise.all(this.#outputs);
      this.#send({ result: { ...result } });
    } finally {
      response.end();
    }
  }

  async ready(receive: Parameters<Terminal['ready']>[0]): Promise<void> {
    this.#receive = receive;
    if (!receive) this.#send({ run: this.id });
    else if (!(await this.#hear('files', { run: this.id }, this.#caller.signal)))
      throw new PymcpError('transfer_aborted', "The program's files did not arrive.");
  }

  started(streams: ProgramStreams): void {
    const { response } = this.#context;
    const giveUp = (): unknown => response.writableNeedDrain && response.destroy();
    this.#streams = streams;
    this.#overdue = setTimeout(giveUp, this.#body.timeout_secs * 1000 + UNREAD_MS);
    this.#send({ started: true });
    for (const [name, stream] of Object.entries(streams.output ?? {}))
      this.#outputs.push(this.#forward(name, stream).catch(ignore));
  }

  interrupt(): void {
    this.#streams?.interrupt();
  }

  awaiting(what: 'files' | 'answer'): Deferred<boolean> {
    if (this.#awaited?.what !== what) throw new PymcpError('invalid_argument', `This run expects no ${what} now.`);
    return this.#awaited.word;
  }

  async receiveFiles(context: RequestContext): Promise<void> {
    const awaited = this.awaiting('files');
    const sent = this.#receive?.(() => checkedEntries(bodyOf(context)));
    sent?.then(() => awaited.resolve(true), awaited.reject);
    await sent;
  }

  /** Answers once the program's pipe has room, which paces the sender. An empty body means the end. */
  async receiveInput(bytes: Buffer): Promise<void> {
    const input = this.#streams?.stdin;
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

  async #ask({ text, signal }: ApprovalRequest): Promise<boolean> {
    if (await this.#hear('answer', { question: text }, signal)) return true;
    throw new PymcpError(
      'confirmation_declined',
      'The policy requires a person to confirm this, and nobody did. Nothing ran.',
      'Run it from a terminal, and answer yes.',
    );
  }

  #hear(what: 'files' | 'answer', event: RunEvent, signal: AbortSignal): Promise<boolean | undefined> {
    this.#awaited = { what, word: deferred<boolean>() };
    this.#send(event);
    return within(ANSWER_MS, this.#awaited.word.promise, signal).finally(() => {
      this.#awaited = undefined;
    });
  }

  async #forward(name: string, stream: AsyncIterable<Buffer>): Promise<void> {
    const { response } = this.#context;
    for await (const chunk of stream) {
      if (!this.#send({ [name]: chunk.toString('base64') }) && !response.destroyed) await drained(response);
    }
  }

  #send(event: RunEvent): boolean {
    return this.#context.response.write(`${JSON.stringify(event)}\n`);
  }
}

async function drained(stream: NodeJS.EventEmitter): Promise<void> {
  const settled = new AbortController();
  const { signal } = settled;
  await Promise.race([once(stream, 'drain', { signal }), once(stream, 'close', { signal })]).finally(() =>
    settled.abort(),
  );
}
