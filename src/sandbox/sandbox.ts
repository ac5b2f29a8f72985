import { isErrorCode, messageOf, PymcpError } from '../base/errors.ts';
import { deferred, ignore } from '../base/waiting.ts';
import type { Backend, Container, SandboxSpec } from './backend.ts';
import { Channel, type OutputListener, type Reply } from './channel.ts';
import type { GuestCode } from './guest-code.ts';
import { envelope, type Hello, replies, type ReplyTo, type RequestName, type Requests } from './messages.ts';

export interface SandboxOptions extends Omit<SandboxSpec, 'hides'> {
  /** Paths in the shares that the supervisor has to cover, with one character for each of their bytes. */
  hidden?: string[];
  /** The guest's settings: src/guest/supervisor/core/config.py. */
  config: object;
  /** Only say whose the volume is: start no interpreter and change nothing. */
  inspectOnly?: boolean;
}

export interface RequestOptions {
  body?: Buffer | Buffer[];
  onOutput?: OutputListener;
  /** After this the sandbox is killed. */
  deadlineMs?: number;
}

const START_MS = 60_000;
// Long enough for a checkpoint of a full workspace, which any request may have to wait for.
const DEFAULT_DEADLINE_MS = 600_000;

/** A running guest that has passed the isolation check. It is killed as soon as it misbehaves. */
export class Sandbox {
  readonly volume: string;
  readonly channel = new Channel((parts) => this.#container?.write(parts));
  hello!: Hello;
  /** The names of the credentials that it does not show. */
  hiddenNames: string[] = [];
  /** Why it ended, once it has. */
  lost: PymcpError | undefined;
  readonly #ended = deferred();
  #container: Container | undefined;
  #removal: Promise<void> | undefined;
  #stderr = '';

  private constructor(volume: string) {
    this.volume = volume;
  }

  static async start(backend: Backend, guest: GuestCode, options: SandboxOptions): Promise<Sandbox> {
    const sandbox = new Sandbox(options.volume);
    const container = await backend.start(
      { ...options, hides: Boolean(options.hidden?.length) },
      {
        onStdout: (chunk) => sandbox.#receive(chunk),
        onStderr: (chunk) => {
          sandbox.#stderr = (sandbox.#stderr + chunk.toString()).slice(-2000);
        },
        onClose: (cause) => sandbox.#lose(`The sandbox ended. ${cause ?? ''}`.trim()),
      },
    );
    sandbox.#container = container;
    sandbox.hiddenNames = [...new Set(options.hidden?.map((path) => path.slice(path.lastIndexOf('/') + 1)))];
    try {
      const { payload, compiled } = guest.forImage(container.imageId);
      container.write([payload]);
      // Asked before the greeting, after which code from the volume may run.
      if (!compiled)
        guest.keep(
          container.imageId,
          Buffer.from((await sandbox.request('bytecode', {}, { deadlineMs: START_MS })).body),
        );
      const greeting = {
        config: options.config,
        hidden: options.hidden ?? [],
        inspect_only: options.inspectOnly ?? false,
      };
      sandbox.hello = await sandbox.request('hello', greeting, { deadlineMs: START_MS });
      requireIsolation(sandbox.hello.isolation);
      return sandbox;
    } catch (error) {
      const died = sandbox.lost;
      await sandbox.close();
      if (!died) throw error;
      const said = sandbox.#stderr.trim() || died.message;
      throw new PymcpError(
        'sandbox_lost',
        `A sandbox of ${options.image} did not start: ${said}`,
        'Run `pymcp doctor` on the host.',
      );
    }
  }

  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  get stderr(): string {
    return this.#stderr;
  }

  request<O extends RequestName>(
    op: O,
    args: Requests[O],
    options?: RequestOptions,
  ): Promise<ReplyTo<O> & { body: Buffer }> {
    return this.begin(op, args, options).reply;
  }

  /** As `request`, for a request that `stop` may have to name. */
  begin<O extends RequestName>(
    op: O,
    args: Requests[O],
    options: RequestOptions = {},
  ): { id: number; reply: Promise<ReplyTo<O> & { body: Buffer }> } {
    const { id, reply } = this.channel.request({ op, ...args }, options.body, options.onOutput);
    const deadline = options.deadlineMs ?? DEFAULT_DEADLINE_MS;
    const timer = setTimeout(
      () => this.#lose(`The sandbox did not answer within ${deadline / 1000} s, and was stopped.`),
      deadline,
    ).unref();
    const checked = reply.then(
      (message) => {
        clearTimeout(timer);
        return this.#check(op, message);
      },
      (error: unknown) => {
        clearTimeout(timer);
        throw error;
      },
    );
    return { id, reply: checked };
  }

  ranOutOfMemory(since: number): Promise<boolean | undefined> {
    return this.#container?.ranOutOfMemory(since).catch(() => false) ?? Promise.resolve(false);
  }

  close(why = 'The sandbox was stopped.'): Promise<void> {
    this.#lose(why);
    return this.#remove();
  }

  #check<O extends RequestName>(op: O, { value, body }: Reply): ReplyTo<O> & { body: Buffer } {
    const outer = envelope.safeParse(value).data;
    if (outer?.error)
      throw new PymcpError(isErrorCode(outer.error.code) ? outer.error.code : 'internal_error', outer.error.message);
    const parsed = replies[op].safeParse(outer?.ok);
    if (parsed.success) return Object.assign(parsed.data as ReplyTo<O>, { body });
    throw this.#lose(
      `The sandbox sent a malformed answer to \`${op}\` (${parsed.error.issues[0]?.path.join('.')}), and was stopped.`,
    );
  }

  #receive(chunk: Buffer): void {
    try {
      this.channel.receive(chunk);
    } catch (error) {
      this.#lose(`The sandbox broke the protocol (${messageOf(error)}), and was stopped.`);
    }
  }

  #lose(why: string): PymcpError {
    if (!this.lost) {
      this.lost = new PymcpError('sandbox_lost', why);
      this.channel.close(this.lost);
      this.#ended.resolve();
      void this.#remove();
    }
    return this.lost;
  }

  #remove(): Promise<void> {
    // One that could not be removed is replaced by the next start, or goes with its volume or in a sweep.
    this.#removal ??= this.#container?.remove().catch(ignore);
    return this.#removal ?? Promise.resolve();
  }
}

function requireIsolation({ gvisor, seccomp, devices }: Hello['isolation']): void {
  const refuse = (why: string, hint: string): never => {
    throw new PymcpError(
      'isolation_unproved',
      `No code was run: ${why}.`,
      `${hint}, or run \`pymcp setup\` for an engine that passes.`,
    );
  };
  if (!gvisor) refuse('the container does not run under gVisor', 'Set PYMCP_RUNTIME to a runtime that is runsc');
  if (!seccomp)
    refuse(
      'runsc ignores the seccomp profile',
      'Add "--oci-seccomp" to the runtimeArgs of runsc in daemon.json and reload Docker',
    );
  if (devices.length > 0)
    refuse(
      `the sandbox has the network device ${devices.join(', ')}`,
      'Add "--network=none" to the runtimeArgs of runsc',
    );
}
