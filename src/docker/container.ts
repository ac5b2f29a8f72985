import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type Docker from 'dockerode';
import pLimit from 'p-limit';
import { PymcpError } from '../base/errors.ts';
import { ignore, within } from '../base/waiting.ts';
import { type Container, INSTALLATION_LABEL } from '../sandbox/backend.ts';
import { type Engine, statusOf, unlessGone } from './engine.ts';
import { sawOutOfMemory } from './out-of-memory.ts';

export interface RunningContainer extends Omit<Container, 'write'> {
  /** Its stdin, and its stdout and stderr in the engine's framing. Nothing has been read yet. */
  attachment: Duplex;
}

const REMOVAL_MS = 30_000;
const DYING_MS = 5000;
/** In a mode as Go has it. */
const IS_DIRECTORY = 2 ** 31;

/** When hundreds of containers are killed at once, the engine's waits for them time out, and it can go down. */
const inTurn = pLimit(16);

/**
 * Attaches first and starts second, so that no byte is lost. It replaces the installation's container of the same name,
 * unless it has been `givenUp`: by then that one may be a later start's. It starts only if the `folders` are not links.
 */
export async function runContainer(
  { docker, info }: Pick<Engine, 'docker' | 'info'>,
  options: Docker.ContainerCreateOptions,
  givenUp: AbortSignal,
  folders: string[] = [],
): Promise<RunningContainer> {
  const container = await docker.createContainer(options).catch(async (error: unknown) => {
    if (statusOf(error) !== 409 || givenUp.aborted) throw error;
    await removeIfOurs(docker, options.name ?? '', options.Labels?.[INSTALLATION_LABEL] ?? '');
    return docker.createContainer(options);
  });
  let socket: Duplex | undefined;
  try {
    // Only now, as a volume has one container at a time, and so nothing can change it before the start.
    for (const folder of folders) await requireFolder(container, folder);
    // Without the empty body, dockerode sends these options to the container's stdin.
    const attachment = { stream: true, stdin: true, stdout: true, stderr: true, hijack: true, _body: Buffer.alloc(0) };
    socket = (await container.attach(attachment)) as unknown as Duplex;
    socket.on('error', ignore);
    givenUp.throwIfAborted();
    const [{ Image: imageId }] = await Promise.all([container.inspect(), container.start()]);
    givenUp.throwIfAborted();
    const attached = socket;
    return {
      imageId,
      attachment: attached,
      remove: () => inTurn(detachAndRemove, container, attached),
      ranOutOfMemory: (since) => sawOutOfMemory({ docker, info }, container.id, since, () => attached.readable),
    };
  } catch (error) {
    socket?.destroy();
    await removeContainer(container).catch(ignore);
    throw error;
  }
}

async function detachAndRemove(container: Docker.Container, attachment: Duplex): Promise<void> {
  const isDying = attachment.readableEnded;
  attachment.destroy();
  // A kill now would be taken for the cause of its death.
  if (isDying) await within(DYING_MS, container.wait().catch(ignore));
  await removeContainer(container);
}

async function requireFolder(container: Docker.Container, path: string): Promise<void> {
  const found = (await container.infoArchive({ path }).catch(unlessGone)) as IncomingMessage | undefined;
  // The engine makes one that is missing.
  if (!found) return;
  const stat = Buffer.from(String(found.resume().headers['x-docker-container-path-stat']), 'base64').toString();
  if ((JSON.parse(stat) as { mode: number }).mode < IS_DIRECTORY)
    throw new PymcpError('volume_damaged', `On the session's volume, ${path} is not a folder, so nothing was started.`);
}

export async function removeIfOurs(docker: Docker, name: string, installation: string): Promise<void> {
  const found = await docker.getContainer(name).inspect().catch(unlessGone);
  if (found?.Config.Labels[INSTALLATION_LABEL] === installation) await removeContainer(docker.getContainer(found.Id));
}

/** A container that ends removes itself, and the engine refuses a second removal until that is over. */
export async function removeContainer(container: Docker.Container): Promise<void> {
  const deadline = Date.now() + REMOVAL_MS;
  while (Date.now() < deadline) {
    try {
      await within(REMOVAL_MS, container.remove({ force: true, v: true }));
      return;
    } catch (error) {
      if (statusOf(error) !== 409 && statusOf(error) !== 500) return unlessGone(error);
      await sleep(20);
    }
  }
}
