import { posix } from 'node:path';
import { PymcpError } from '../base/errors.ts';
import { shorten } from '../base/text.ts';

export const WORKSPACE = '/workspace';

declare const guarded: unique symbol;

/** An absolute, normal path in the sandbox that the policy allows. Only `guardPath` makes one. */
export type GuardedPath = string & { readonly [guarded]: true };

export interface Roots {
  /** Where the shared folders are in the sandbox. */
  shares: readonly string[];
  systemAccess: boolean;
}

const MAX_PATH_BYTES = 4000;
const HOST_PATH = /^(?:[a-zA-Z]:[\\/]|\\\\|~(?:[\\/]|$)|file:\/\/)/;

/** The host's layer of the guard, on the text alone. Links are the guest's layer: src/guest/supervisor/files/guard.py. */
export function guardPath(input: string, roots: Roots): GuardedPath {
  if (input === '' || input.includes('\0') || !input.isWellFormed()) {
    throw new PymcpError('invalid_path', 'A path must be text that is not empty and has no NUL character.');
  }
  if (Buffer.byteLength(input) > MAX_PATH_BYTES) {
    throw new PymcpError('invalid_path', `The path is longer than ${MAX_PATH_BYTES} bytes.`);
  }
  if (HOST_PATH.test(input)) throw outside(`${shorten(input, 200)} is a path on the host, not in the sandbox.`, roots);
  const path = posix.resolve(WORKSPACE, input);
  if (!roots.systemAccess && ![WORKSPACE, ...roots.shares].some((root) => isWithin(path, root))) {
    throw outside(`${shorten(input, 200)} is outside the workspace.`, roots);
  }
  return path as GuardedPath;
}

export function isWithin(path: string, root: string): boolean {
  return path === root || path.startsWith(`${root}/`);
}

/** As results give it: relative to the workspace if it lies there. */
export function shownPath(path: GuardedPath): string {
  return isWithin(path, WORKSPACE) ? path.slice(WORKSPACE.length + 1) || '.' : path;
}

export function outside(message: string, roots: Roots): PymcpError {
  const shares = roots.shares.length > 0 ? ` Shared, read-only: ${roots.shares.join(', ')}.` : '';
  return new PymcpError(
    'path_outside_workspace',
    `${message} The workspace is ${WORKSPACE}.${shares}`,
    'For a file of the user, call request_upload. They can also run `pymcp cp FILE SESSION:`, or start the server with `--share DIR`.',
  );
}
