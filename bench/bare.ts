import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import type Docker from 'dockerode';
import { removeContainer } from '../src/docker/container.ts';
import { atEnd } from '../test/support/cleanup.ts';
import { engine } from '../test/support/engine.ts';
import { check } from './measure.ts';

// The engine's API is called directly. The `docker` command would add its own start to every baseline.

export const IMAGE = 'pymcp-python:latest';
/** With the font list that the image has ready. */
export const BARE_ENV = ['MPLCONFIGDIR=/usr/share/pymcp/home/.cache/matplotlib'];

/** Runs each line that comes, and sends what it printed in one write. */
export const BARE_LOOP = 'import os, sys\nwhile code := os.read(0, 2048): exec(code); sys.stdout.flush()';

/** A container of the same image under the same runsc, with nothing of pymcp in it. */
export async function createBare(code: string, host: Docker.HostConfig = {}): Promise<Docker.Container> {
  const { docker, runtime } = await engine();
  const container = await docker.createContainer({
    Image: IMAGE,
    Cmd: ['python3', '-c', code],
    Env: BARE_ENV,
    OpenStdin: true,
    // Under runsc, Docker's own seccomp profile breaks threads.
    HostConfig: {
      Runtime: runtime,
      SecurityOpt: ['seccomp=unconfined'],
      NetworkMode: 'none',
      LogConfig: { Type: 'none', Config: {} },
      ...host,
    },
  });
  atEnd(() => removeContainer(container));
  return container;
}

export async function startAttached(container: Docker.Container): Promise<Duplex> {
  const options = { stream: true, stdin: true, stdout: true, stderr: true, hijack: true, _body: Buffer.alloc(0) };
  const stream = (await container.attach(options)) as unknown as Duplex;
  await container.start();
  return stream;
}

/** `docker run`, timed to its first output. Its exit and removal are not counted. */
export async function dockerRun(code: string): Promise<number> {
  const began = performance.now();
  const container = await createBare(code);
  const stream = await startAttached(container);
  const [first] = await once(stream, 'data');
  const ms = performance.now() - began;
  check(first[0] === 1, first.toString());
  stream.destroy();
  await removeContainer(container);
  return ms;
}

export async function dockerExec(container: Docker.Container, ...command: string[]): Promise<void> {
  const exec = await container.exec({ Cmd: command, AttachStdout: true, AttachStderr: true });
  const output = await text(await exec.start({}));
  check(!/error|Traceback/i.test(output), output);
}

export async function idleBare(host?: Docker.HostConfig): Promise<Docker.Container> {
  const container = await createBare(BARE_LOOP, host);
  await container.start();
  return container;
}
