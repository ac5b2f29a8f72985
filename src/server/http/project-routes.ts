import type { Writable } from 'node:stream';
import { failureOf } from '../../core/outcome.ts';
import type { Operation } from '../../core/pipeline.ts';
import { applyChanges } from '../../core/projects/apply-changes.ts';
import { type AboutPatch, diffChanges } from '../../core/projects/diff-changes.ts';
import { diffCommits } from '../../core/projects/diff-commits.ts';
import { revertChanges } from '../../core/projects/revert-changes.ts';
import { callerOf, type RequestContext } from './context.ts';
import { DOWNLOAD_HEADERS } from './file-routes.ts';
import { sendFailure, sendResult } from './responses.ts';

export async function getDiff(context: RequestContext, session: string): Promise<void> {
  const { core, url, response } = context;
  const open = ({ notices, isRooted, needsLfs }: AboutPatch): Writable =>
    response.writeHead(200, {
      ...DOWNLOAD_HEADERS,
      'content-type': 'text/x-diff',
      ...(isRooted && { 'pymcp-rooted': 'true' }),
      ...(needsLfs && { 'pymcp-needs-lfs': 'true' }),
      'pymcp-notices': encodeURIComponent(notices.map((each) => each.slice(0, 600).toWellFormed()).join('\0')).slice(
        0,
        12_000,
      ),
    });
  const args = { session, path: url.searchParams.get('path') || '.', open };
  const operation = url.searchParams.has('commits') ? diffCommits : diffChanges;
  const { result } = await core.run({ caller: callerOf(context), name: 'diff', operation, args });
  if (result.status !== 'ok') sendFailure(response, failureOf(result));
}

export async function postApply(context: RequestContext, session: string): Promise<void> {
  const { core, url, response } = context;
  const reverts = url.searchParams.has('revert');
  const operation: Operation<{ session: string; path: string }, object> = reverts ? revertChanges : applyChanges;
  const args = { session, path: url.searchParams.get('path') || '.', dry_run: url.searchParams.has('dry_run') };
  sendResult(
    response,
    (await core.run({ caller: callerOf(context), name: reverts ? 'revert' : 'apply', operation, args })).result,
  );
}
