import { hasCode } from '../../base/errors.ts';
import type { GuardedPath } from '../../fs-guard/path.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';

export async function isFolder(sandbox: Sandbox, path: GuardedPath): Promise<boolean> {
  return sandbox.request('read', { path, offset: 0, length: 0 }).then(
    () => false,
    (error: unknown) => hasCode(error, 'is_a_directory'),
  );
}
