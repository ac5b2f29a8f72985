import { ignore } from '../../base/waiting.ts';
import { type GuardedPath, WORKSPACE } from '../../fs-guard/path.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';

/** In the product's own folder, so that a program's files are no changes. */
const RUN_FILES = `${WORKSPACE}/.pymcp/run` as GuardedPath;
const cleared = new WeakMap<Sandbox, Promise<unknown>>();

export function folderOfRun(id: string): GuardedPath {
  return `${RUN_FILES}/${id.slice(0, 8)}` as GuardedPath;
}

/** A run whose sandbox was lost could not remove its files. The first in the next sandbox does, and the others wait. */
export function clearLeftovers(sandbox: Sandbox): Promise<unknown> {
  const clearing = cleared.get(sandbox) ?? removeFiles(sandbox, RUN_FILES);
  cleared.set(sandbox, clearing);
  return clearing;
}

export function removeFiles(sandbox: Sandbox, path: GuardedPath): Promise<unknown> {
  return sandbox.request('delete', { path, label: 'run', recursive: true }).catch(ignore);
}
