import { z } from 'zod';
import { PymcpError } from '../../base/errors.ts';
import { timeSlices } from '../../base/time-slices.ts';
import type { ConsoleRequest } from '../../core/approval/approvals.ts';
import { visible, visiblePieces } from '../../core/approval/question.ts';
import type { Core } from '../../core/core.ts';
import { mapStrings } from '../../telemetry/secrets.ts';
import { readJson } from '../http/bodies.ts';
import type { Router } from '../http/router.ts';
import type { ApprovalDetails, ApprovalRow } from './shapes.ts';
import { visiting } from './visiting.ts';

const decisionSchema = z.object({
  digest: z.string(),
  allow: z.boolean(),
  reason: z.string().trim().max(2000).optional(),
});

export function addApprovalRoutes(router: Router): void {
  router
    .get(
      '/console/approvals',
      visiting(async ({ core, url }, visitor) => {
        const wanted = core.approvals
          .seenBy(visitor)
          .filter(({ state }) => (state === 'waiting') !== url.searchParams.has('closed'));
        return { items: wanted.map((request) => rowOf(core, request)) };
      }),
    )
    .get(
      '/console/approvals/:id/state',
      visiting(async ({ core }, visitor, { id = '' }) => rowOf(core, core.approvals.find(visitor, id))),
    )
    .get(
      '/console/approvals/:id',
      visiting(async ({ core }, visitor, { id = '' }): Promise<ApprovalDetails> => {
        const request = core.approvals.find(visitor, id);
        const [row, parts, pause] = [rowOf(core, request), [] as ApprovalDetails['parts'], timeSlices()];
        for (const { title, text } of request.parts) {
          const part = { title, text: '' };
          for (const piece of visiblePieces(text)) [part.text] = [part.text + piece, await pause()];
          parts.push(part);
        }
        const { heading, digest, tryOut } = request;
        return {
          ...row,
          heading,
          parts,
          digest,
          canTry: tryOut !== undefined,
          barrier: core.approvals.barrier(visitor, request),
        };
      }),
    )
    .post(
      '/console/approvals/:id/dry-run',
      visiting(async ({ core }, visitor, { id = '' }) => {
        const { tryOut } = core.approvals.take(visitor, id);
        if (!tryOut) throw new PymcpError('dry_run_unavailable', 'This kind of request has no dry run.');
        const { result, pictures } = await tryOut(visitor);
        return { result: mapStrings(result, (text) => visible(text.replaceAll('\r\n', '\n'))), pictures };
      }),
    )
    .post(
      '/console/approvals/:id/decision',
      visiting(async (context, visitor, { id = '' }) => {
        const { digest, ...decision } = decisionSchema.safeParse(await readJson(context)).data ?? refuse();
        context.core.approvals.decide(id, digest, { ...decision, reason: decision.reason || undefined, by: visitor });
        return { status: 'ok' };
      }),
    );
}

function refuse(): never {
  throw new PymcpError(
    'invalid_argument',
    'A decision has `digest`, `allow`, and a `reason` of up to 2,000 characters.',
  );
}

function rowOf({ names }: Core, request: ConsoleRequest): ApprovalRow {
  const {
    id,
    principal,
    session,
    tool,
    state,
    summary,
    sent,
    asked,
    expires,
    closed,
    decision,
    next,
    outcome,
    job,
    step,
  } = request;
  const [first] = step?.waitingFor ?? [];
  return {
    id,
    principal,
    name: names.of(principal),
    session,
    tool,
    state,
    sent,
    asked,
    expires,
    closed,
    next,
    summary: visible(summary),
    decidedBy: decision && { principal: decision.by.principal, name: decision.by.name },
    reason: decision?.reason,
    waitsFor: first && visible(first.title),
    status: outcome ?? (job?.state === 'running' ? 'running' : undefined),
  };
}
