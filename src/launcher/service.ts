import { once } from 'node:events';
import { chmodSync, lstatSync, rmSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { finished } from 'node:stream/promises';
import { z } from 'zod';
import { asPymcpError, messageOf, PymcpError } from '../base/errors.ts';
import { randomName } from '../base/files.ts';
import { shorten } from '../base/text.ts';
import { ignore, inTime, within } from '../base/waiting.ts';
import { DockerBackend } from '../docker/backend.ts';
import type { RunningContainer } from '../docker/container.ts';
import { loadAgain } from '../policy/live-policy.ts';
import { type Environment, type ReadPolicy, readPolicy } from '../policy/read-policy.ts';
import { installationOf } from '../policy/settings.ts';
import type { Log } from '../telemetry/log.ts';
import { admit, requireImage } from './bounds.ts';
import { readLine, type Request, requestSchema, type StartRequest, writeLine } from './protocol.ts';

const MAX_REQUEST_BYTES = 1 << 16;
const REQUEST_MS = 10_000;
/** A guest ends by itself once its stdin has. */
const LAST_WRITES_MS = 5000;
/** The server asks why a sandbox has ended after it has gone. */
const REMEMBERED_MS = 60_000;

/** Holds the engine's socket for a server that it does not trust. A sandbox lasts as long as the connection that started it. */
export class Launcher {
  readonly #env: Environment;
  readonly #log: Log;
  readonly #backend: DockerBackend;
  readonly #sandboxes = new Map<string, RunningContainer>();
  #policy: ReadPolicy;

  private constructor(env: Environment, policy: ReadPolicy, log: Log) {
    this.#env = env;
    this.#log = log;
    this.#policy = policy;
    this.#backend = new DockerBackend({ env, installation: installationOf(env) }, '');
  }

  static async listen(path: string, env: Environment, log: Log): Promise<void> {
    const launcher = new Launcher(env, await readPolicy(env), log);
    await clearSocket(path);
    // Whatever an earlier launcher started has lost its connection.
    await launcher.#backend.removeOrphans(async () => false);
    await once(
      createServer((connection) => void launcher.#serve(connection.on('error', ignore))).listen(path),
      'listening',
    );
    chmodSync(path, 0o600);
  }

  async #serve(connection: Socket): Promise<void> {
    try {
      const request = await inTime(REQUEST_MS, readLine(connection, MAX_REQUEST_BYTES))
        .then((message) => requestSchema.parse(message))
        .catch(malformed);
      if (request.op === 'start') return await this.#run(request, connection);
      writeLine(connection, { ok: await this.#answer(request) });
    } catch (error) {
      const { fields } = asPymcpError(error);
      if (fields.code !== 'image_missing') this.#log.warn('A request was not carried out.', { reason: fields.message });
      writeLine(connection, { error: fields });
    }
    connection.destroySoon();
  }

  async #answer(request: Exclude<Request, StartRequest>): Promise<unknown> {
    const backend = this.#backend;
    switch (request.op) {
      case 'describe':
        if (request.image !== undefined) requireImage(await this.#currentPolicy(), request.image);
        return backend.describe(request.image);
      case 'list_volumes':
        return backend.listVolumes();
      case 'has_volume':
        return backend.hasVolume(request.volume);
      case 'create_volume':
        return backend.createVolumeFor(request.server, request.volume);
      case 'remove_volume':
        return backend.removeVolume(request.volume);
      case 'remove':
        return this.#sandboxes.get(request.sandbox)?.remove();
      case 'ran_out_of_memory':
        return this.#sandboxes.get(request.sandbox)?.ranOutOfMemory(request.since);
    }
  }

  async #run(request: StartRequest, connection: Socket): Promise<void> {
    const spec = admit(await this.#currentPolicy(), request);
    const container = await this.#backend.startFor(request.server, spec);
    const [sandbox, { attachment, imageId }] = [randomName(16), container];
    this.#sandboxes.set(sandbox, container);
    writeLine(connection, { ok: { sandbox, imageId } });
    connection.pipe(attachment).pipe(connection);
    const detached = finished(attachment, { writable: false }).catch(ignore);
    await Promise.race([detached, finished(connection, { writable: false }).catch(ignore)]);
    connection.end();
    attachment.unpipe().resume().end();
    await within(LAST_WRITES_MS, detached);
    await container.remove().catch(ignore);
    connection.destroySoon();
    setTimeout(() => this.#sandboxes.delete(sandbox), REMEMBERED_MS);
  }

  /** A file that the server would refuse changes nothing here either. The server says why. */
  async #currentPolicy(): Promise<ReadPolicy> {
    this.#policy = (await loadAgain(this.#env, this.#policy).catch(ignore))?.source ?? this.#policy;
    return this.#policy;
  }
}

/** Removes only the socket of a launcher that has ended. */
async function clearSocket(path: string): Promise<void> {
  const found = lstatSync(path, { throwIfNoEntry: false });
  if (!found) return;
  const probe = connect(path);
  const answers = await once(probe, 'connect').then(Boolean, () => false);
  probe.destroy();
  if (found.isSocket() && !answers) return rmSync(path);
  const what = answers ? 'Another launcher listens at' : 'Something other than a socket is at';
  throw new PymcpError('invalid_setting', `${what} ${path}.`, 'Give PYMCP_LAUNCHER another path.');
}

function malformed(error: unknown): never {
  const why = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
  throw new PymcpError(
    'invalid_argument',
    `The launcher cannot read the request: ${shorten(why, 500)}`,
    'Run the same release of pymcp in the launcher and the server.',
  );
}
