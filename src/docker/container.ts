import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type Docker from 'dockerode';
import { ignore, within } from '../base/waiting.ts';
import type { Container, ContainerListener } from '../sandbox/backend.ts';
import { demultiplexer } from './demux.ts';
import { type Engine, statusOf, unlessGone } from './engine.ts';
import { sawOutOfMemory } from './out-of-memory.ts';

const REMOVAL_MS = 30_000;
const DYING_MS = 5000;

/**
 * Attaches first and starts second, so that no byte is lost. It replaces a container of the same name, unless it has been
 * `givenUp`: by then that one may be a later start's.
 */
export async function runContainer(
  { docker, info }: Pick<Engine, 'docker' | 'info'>,
  options: Docker.ContainerCreateOptions,
  listener: ContainerListener,
  givenUp: AbortSignal,
): Promise<Container> {
  const container = await docker.createContainer(options).catch(async (error: unknown) => {
    if (statusOf(error) !== 409 || givenUp.aborted) throw error;
    await removeContainer(docker.getContainer(options.name ?? ''));
    return docker.createContainer(options);
  });
  let socket: Duplex | undefined;
  try {
    // Without the empty body, dockerode sends these options to the container's stdin.
    const attachment = { stream: true, stdin: true, stdout: true, stderr: true, hijack: true, _body: Buffer.alloc(0) };
    socket = (await container.attach(attachment)) as unknown as Duplex;
    socket.on(
      'data',
      demultiplexer((stream, bytes) => (stream === 1 ? listener.onStdout(bytes) : listener.onStderr(bytes))),
    );
    socket
      .on('error', ignore)
      .once('end', () => listener.onClose())
      .once('close', () => listener.onClose());
    givenUp.throwIfAborted();
    const [{ Image: imageId }] = await Promise.all([container.inspect(), container.start()]);
    givenUp.throwIfAborted();
    const attached = socket;
    return {
      imageId,
      write: (parts) => {
        attached.cork();
        for (const part of parts) attached.write(part);
        attached.uncork();
      },
      remove: async () => {
        const isDying = attached.readableEnded;
        attached.destroy();
        // A kill now would be taken for the cause of its death.
        if (isDying) await within(DYING_MS, container.wait().catch(ignore));
        await removeContainer(container);
      },
      ranOutOfMemory: (since) => sawOutOfMemory({ docker, info }, container.id, since, () => attached.readable),
    };
  } catch (error) {
    socket?.destroy();
    await removeContainer(container).catch(ignore);
    throw error;
  }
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
