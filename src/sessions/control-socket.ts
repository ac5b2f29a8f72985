import { lstatSync, mkdirSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { hasCode, PymcpError } from '../base/errors.ts';
import { namesIn } from '../base/files.ts';
import { sha256 } from '../base/text.ts';

// The limit of a socket's path is 104 bytes on macOS, and 108 on Linux.
const MAX_FOLDER_BYTES = 80;

/** A server's control socket. That it answers is also the proof that the server lives: no crash can leave it so. */
export function controlSocket(stateDir: string, server: string): string {
  if (process.platform === 'win32') return `\\\\.\\pipe\\pymcp-${server}`;
  return join(socketFolder(stateDir), server);
}

export function socketFolder(stateDir: string): string {
  const folder = join(stateDir, 'servers');
  return Buffer.byteLength(folder) <= MAX_FOLDER_BYTES ? folder : `/tmp/pymcp-${sha256(stateDir).slice(0, 16)}`;
}

/** The folder's mode is what keeps other users from the socket. */
export function prepareSocketFolder(stateDir: string): void {
  const folder = socketFolder(stateDir);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const { uid, mode } = lstatSync(folder);
  if (process.getuid && (uid !== process.getuid() || (mode & 0o077) !== 0)) {
    throw new PymcpError(
      'invalid_setting',
      `${folder} must belong to this user alone.`,
      'Remove it, or set PYMCP_STATE_DIR.',
    );
  }
}

export function isAlive(stateDir: string, server: string): Promise<boolean> {
  return new Promise((resolve) => {
    if (!/^\w+$/.test(server)) return resolve(false);
    const socket = connect(controlSocket(stateDir, server));
    socket.on('error', (error) => resolve(!hasCode(error, 'ENOENT', 'ECONNREFUSED', 'ENOTDIR')));
    socket.once('connect', () => {
      socket.destroy();
      resolve(true);
    });
  });
}

/** The ids of those that answer. */
export async function liveServers(stateDir: string): Promise<string[]> {
  const pipes = (): string[] => namesIn('\\\\.\\pipe\\').flatMap((name) => /^pymcp-(\w+)$/.exec(name)?.[1] ?? []);
  const servers = process.platform === 'win32' ? pipes() : namesIn(socketFolder(stateDir));
  const alive = await Promise.all(servers.map((server) => isAlive(stateDir, server)));
  return servers.filter((_, at) => alive[at]);
}
