import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join, posix } from 'node:path';
import type { Duplex } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type Docker from 'dockerode';
import { PymcpError } from '../base/errors.ts';
import { randomName } from '../base/files.ts';
import { inTime } from '../base/waiting.ts';
import { isWithin } from '../fs-guard/path.ts';
import { demultiplexer } from './demux.ts';
import { isOutdated } from './recipe.ts';

/** The container in which set-up runs an engine with gVisor, for a Docker that has none. */
export const ENGINE_CONTAINER = 'pymcp-engine';
const SHARES = '/shares';
const READY_MS = 120_000;
/** By the outer engine's address. Each lasts as long as the process, however often the engine is looked for. */
const sockets = new Map<string, string>();

export interface NestedEngine {
  socketPath: string;
  enginePath: (hostPath: string) => string;
  /** Another release of pymcp made its container. */
  outdated: boolean;
}

/** Where that container sees a folder of this host. */
export function nestedPath(hostPath: string): string {
  return posix.join(SHARES, hostPath.replace(/^([a-z]):/i, '/$1').replaceAll('\\', '/'));
}

/** The way back. A mount's own source would not do: Docker Desktop reports its virtual machine's path. */
export function hostPathOf(nested: string): string {
  const path = nested.slice(SHARES.length) || '/';
  return process.platform === 'win32' ? path.replace(/^\/([a-z])(?=\/|$)/i, '$1:') : path;
}

/** A local socket that leads to the engine in the container. Undefined if there is no such container. */
export async function reachNested(outer: Docker, address: string): Promise<NestedEngine | undefined> {
  const container = outer.getContainer(ENGINE_CONTAINER);
  let found = await inTime(
    READY_MS,
    container.inspect().catch(() => undefined),
  );
  if (!found) return undefined;
  if (!found.State.Running) await inTime(READY_MS, container.start());
  for (const deadline = Date.now() + READY_MS; found.State.Health?.Status !== 'healthy'; await sleep(200)) {
    if (Date.now() > deadline)
      throw new Error(`its container ${ENGINE_CONTAINER} is not ready: see \`docker logs ${ENGINE_CONTAINER}\``);
    found = await inTime(READY_MS, container.inspect());
  }
  const mounted = found.Mounts.map(({ Destination }) => Destination);
  const enginePath = (hostPath: string): string => {
    if (mounted.some((root) => isWithin(nestedPath(hostPath), root))) return nestedPath(hostPath);
    const hint = 'Run `pymcp setup` again with that folder in PYMCP_SHARES.';
    throw new PymcpError(
      'invalid_setting',
      `The engine runs in a container that cannot see the share ${hostPath}.`,
      hint,
    );
  };
  const socketPath = sockets.get(address) ?? (await listen(container));
  sockets.set(address, socketPath);
  return { socketPath, enginePath, outdated: isOutdated(found.Config.Labels, 'engine') };
}

/** Docker Desktop cannot share a socket with the host, and a port would be open to every user. So each connection is an exec. */
async function listen(container: Docker.Container): Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), 'pymcp-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  const path = process.platform === 'win32' ? `\\\\.\\pipe\\pymcp-${randomName(16)}` : join(folder, 'engine');
  const server = createServer((local) => {
    local.unref().on('error', () => local.destroy());
    relay(container, local).catch(() => local.destroy());
  });
  await new Promise<void>((resolve, reject) => server.unref().on('error', reject).listen(path, resolve));
  return path;
}

async function relay(container: Docker.Container, local: Socket): Promise<void> {
  const command = ['socat', '-b', '262144', '-', 'UNIX-CONNECT:/run/engine/docker.sock'];
  const exec = await container.exec({ Cmd: command, AttachStdin: true, AttachStdout: true });
  const remote: Duplex = await exec.start({ hijack: true, stdin: true });
  (remote as Socket).unref();
  remote.on(
    'data',
    demultiplexer((_, bytes) => local.write(bytes) || remote.pause()),
  );
  remote.on('error', () => local.destroy()).on('end', () => local.end());
  local.on('drain', () => remote.resume()).on('close', () => remote.destroy());
  if (local.destroyed) remote.destroy();
  else local.pipe(remote);
}
