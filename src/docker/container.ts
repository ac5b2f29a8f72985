import type { Duplex, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type Docker from 'dockerode';
import { ignore, within } from '../base/waiting.ts';
import type { Container, ContainerListener } from '../sandbox/backend.ts';
import { demultiplexer } from './demux.ts';
import { statusOf, unlessGone } from './engine.ts';

const REMOVAL_MS = 30_000;

/**
 * Attaches first and starts second, so that no byte is lost. It replaces a container of the same name, unless it has been
 * `givenUp`: by then that one may be a later start's.
 */
export async function runContainer(
  docker: Docker,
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
      remove: () => {
        attached.destroy();
        return removeContainer(container);
      },
      ranOutOfMemory: (since) => sawOutOfMemory(docker, container.id, since),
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

/** The container may have removed itself by now, but the engine's events remain. One can lag the death a little. */
async function sawOutOfMemory(docker: Docker, id: string, since: number): Promise<boolean> {
  for (const wait of [0, 60, 140]) {
    await sleep(wait);
    const window = { since: (since - 100) / 1000, until: Date.now() / 1000 };
    const filters = { container: [id], event: ['oom'] };
    const events = await docker.getEvents({ ...window, filters, abortSignal: AbortSignal.timeout(10_000) });
    if (await text(events as Readable)) return true;
  }
  return false;
}
