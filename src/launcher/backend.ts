import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ErrorCode, type ErrorFields, hasCode, messageOf, PymcpError } from '../base/errors.ts';
import { MB } from '../base/text.ts';
import { ignore, inTime } from '../base/waiting.ts';
import { listenTo } from '../docker/attachment.ts';
import { sandboxLimitsSchema } from '../policy/schema.ts';
import {
  type Backend,
  type BackendFacts,
  type Container,
  type ContainerListener,
  LOCAL_STARTS,
  type SandboxSpec,
  type Volume,
} from '../sandbox/backend.ts';
import { readLine, type Request, writeLine } from './protocol.ts';

/** Compose starts the two together, and restarts a launcher that has ended. */
const COMING_UP_MS = 5000;
/** Longer than the launcher waits for the engine. */
const ANSWER_MS = 150_000;
const MAX_ANSWER_BYTES = 256 * MB;

/** The server's side: a back end that has no engine, and asks the launcher for everything. */
export class LauncherBackend implements Backend {
  readonly concurrentStarts = LOCAL_STARTS;
  readonly #path: string;
  readonly #server: string;

  constructor(path: string, server: string) {
    this.#path = path;
    this.#server = server;
  }

  createVolume(volume: string): Promise<void> {
    return this.#ask({ op: 'create_volume', volume, server: this.#server });
  }

  hasVolume(volume: string): Promise<boolean> {
    return this.#ask({ op: 'has_volume', volume });
  }

  listVolumes(): Promise<Volume[]> {
    return this.#ask({ op: 'list_volumes' });
  }

  removeVolume(volume: string): Promise<void> {
    return this.#ask({ op: 'remove_volume', volume });
  }

  async start(spec: SandboxSpec, listener: ContainerListener): Promise<Container> {
    const { volume, image, addsAddresses = false, hides = false } = spec;
    const [limits, shares] = [sandboxLimitsSchema.strip().parse(spec.limits), spec.shares.map((each) => each.hostPath)];
    const { ok, connection } = await this.#open<{ sandbox: string; imageId: string }>({
      op: 'start',
      server: this.#server,
      volume,
      image,
      limits,
      shares,
      addsAddresses,
      hides,
    });
    const { sandbox, imageId } = ok;
    return {
      imageId,
      write: listenTo(connection, listener),
      remove: () => this.#ask<void>({ op: 'remove', sandbox }).finally(() => connection.destroy()),
      ranOutOfMemory: (since) => this.#ask({ op: 'ran_out_of_memory', sandbox, since }),
    };
  }

  /** There are none: the launcher removes a sandbox when its connection ends. */
  async removeOrphans(): Promise<void> {}

  async describe(image?: string): Promise<BackendFacts> {
    const facts = await this.#ask<BackendFacts>({ op: 'describe', image });
    return { ...facts, engine: `${facts.engine}, through the launcher` };
  }

  async #ask<T>(request: Request): Promise<T> {
    const { ok, connection } = await this.#open<T>(request);
    connection.destroy();
    return ok;
  }

  async #open<T>(request: Request): Promise<{ ok: T; connection: Socket }> {
    let connection: Socket | undefined;
    try {
      connection = await this.#connect();
      writeLine(connection, request);
      const answer = await inTime(ANSWER_MS, readLine(connection, MAX_ANSWER_BYTES));
      const { ok, error } = answer as { ok: T; error?: ErrorFields };
      if (error) throw new PymcpError(error.code as ErrorCode, error.message, error.next_step);
      return { ok, connection };
    } catch (error) {
      connection?.destroy();
      if (error instanceof PymcpError) throw error;
      throw new PymcpError(
        'engine_unavailable',
        `The launcher at ${this.#path} does not answer: ${messageOf(error)}`,
        'Call again. If it persists, ask the operator to look at `docker compose logs launcher`.',
      );
    }
  }

  async #connect(): Promise<Socket> {
    for (const deadline = Date.now() + COMING_UP_MS; ; await sleep(100)) {
      const connection = connect(this.#path).on('error', ignore);
      try {
        await once(connection, 'connect');
        return connection;
      } catch (error) {
        if (!hasCode(error, 'ENOENT', 'ECONNREFUSED', 'EAGAIN') || Date.now() > deadline) throw error;
      }
    }
  }
}
