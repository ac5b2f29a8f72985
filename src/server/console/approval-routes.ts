import { z } from 'zod';
import { PymcpError } from '../../base/errors.ts';
import { timeSlices } from '../../base/time-slices.ts';
import type { Pending } from '../../core/approval/approvals.ts';
import { visible, visiblePieces } from '../../core/approval/question.ts';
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
      visiting(async ({ core }, visitor) => ({ items: core.approvals.seenBy(visitor).map(rowOf) })),
    )
    .get(
      '/console/approvals/:id',
      visiting(async ({ core: { approvals } }, visitor, { id = '' }): Promise<ApprovalDetails> => {
        const pending = approvals.find(visitor, id);
        const [parts, pause] = [[] as ApprovalDetails['parts'], timeSlices()];
        for (const { title, text } of pending.parts) {
          const part = { title, text: '' };
          for (const piece of visiblePieces(text)) [part.text] = [part.text + piece, await pause()];
          parts.push(part);
        }
        const { heading, digest, tryOut } = pending;
        return {
          ...rowOf(pending),
          heading,
          parts,
          digest,
          canTry: tryOut !== undefined,
          barrier: approvals.barrier(visitor, pending),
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

function rowOf({ id, principal, session, tool, asked, expires }: Pending): ApprovalRow {
  return { id, principal, session, tool, asked, expires };
}
