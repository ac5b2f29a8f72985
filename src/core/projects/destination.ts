import { existsSync } from 'node:fs';
import { messageOf, PymcpError } from '../../base/errors.ts';
import { listed } from '../../base/text.ts';
import type { BaselineUpdate, Comparison } from '../../sandbox/baseline.ts';
import type { Changes } from '../../sandbox/messages.ts';
import type { HostTree } from '../../shares/host-tree.ts';
import { idOfShare, shareWithId } from '../../shares/origins.ts';
import { isGitFolder, nameOf, relativeTo } from '../../shares/paths.ts';
import { entryAt } from '../../shares/host-entry.ts';
import type { Entry } from '../../shares/entry.ts';
import type { Step } from '../../shares/write-back.ts';
import type { Call } from '../call.ts';
import { updateOf } from './baseline-updates.ts';

/** Where an import came from: the share's folder on the host, and the path in it. */
export interface Origin {
  share: string;
  source: string;
}

export function findOrigin(call: Call, { origin }: Comparison, stateDir: string): Origin | undefined {
  const { id, source: whole = '' } = origin ?? {};
  const shared = call.caller.profile.shares.find(({ hostPath }) => idOfShare(hostPath) === id)?.hostPath;
  const share = shared ?? (id && call.caller.via === 'cli' ? shareWithId(stateDir, id) : undefined);
  const parts = whole.split('/').slice(3);
  const isOdd = parts.some((part) => /^\.{0,2}$/.test(part) || isGitFolder(part));
  return share && existsSync(share) && !isOdd ? { share, source: parts.join('/') } : undefined;
}

export function requireOrigin({ origin, found }: { origin?: Origin; found: Comparison }): Origin {
  const { id, source: whole } = found.origin ?? {};
  if (!origin)
    throw new PymcpError(
      'not_imported',
      id
        ? `It came from ${whole}, which is not that folder of the host now.`
        : 'It was uploaded, so no folder of the host is known for it.',
      'The user can run `pymcp diff SESSION:PATH | git apply` in their folder.',
    );
  return origin;
}

/** The person's own command needs no grant. */
export function requireWritable({ caller: { via, profile }, opened }: Call, share: string, path: string): void {
  if (via === 'cli' || profile.writable.includes(share)) return;
  throw new PymcpError(
    'read_only',
    'The folder that it came from is not writable. Nothing was applied.',
    `The user can review it with \`pymcp diff ${opened?.name}:${path}\` and then run \`pymcp apply\`, or start the server with \`--writable DIR\`.`,
  );
}

/** Makes what the host has at a path of the share the baseline of a path of the workspace. */
export function fromHost(tree: HostTree, onHost: string, path: string, over?: { now?: Entry }): BaselineUpdate {
  const found = tree.stat(onHost);
  return updateOf(tree, path, found && entryAt(tree, onHost, found), over);
}

/** The host has changed by then, so this is no failure of the call. */
export function notTakenIn(error: unknown, nextStep: string): string {
  return `The host has these changes, but the session could not note that: ${messageOf(error).replace(/\.$/, '')}. ${nextStep}`;
}

/** Files and links, by their paths from the import's root. */
export function changesOf(steps: Step[], source: string): Changes {
  const named = (wanted: (step: Step) => unknown): string[] =>
    steps
      .filter((step) => (step.after ?? step.before)?.kind !== 'd' && wanted(step))
      .map(({ path }) => relativeTo(source, path) || nameOf(path))
      .sort();
  const [created, deleted] = [named(({ before }) => !before), named(({ after }) => !after)];
  const modified = named(({ before, after }) => before && after);
  return {
    created: created.slice(0, 100),
    modified: modified.slice(0, 100),
    deleted: deleted.slice(0, 100),
    counts: { created: created.length, modified: modified.length, deleted: deleted.length },
  };
}

export function conflictIn(conflicts: string[], what: string, nextStep?: string): PymcpError {
  return new PymcpError('conflict', `${what}: ${listed(conflicts)}. Nothing was changed.`, nextStep);
}
