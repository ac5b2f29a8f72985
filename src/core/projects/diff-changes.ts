import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { listed, MB } from '../../base/text.ts';
import { gitPatch } from '../../shares/patch.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { PymcpError } from '../../base/errors.ts';
import { SessionChanges } from './session-changes.ts';

const MAX_FILE_BYTES = 16 * MB;

/** What the session has changed since an import or upload, as a patch. `open` is told what to know about it. */
export async function diffChanges(
  call: Call,
  { path, open }: { path: string; open: (notices: string[]) => Writable },
): Promise<Outcome> {
  const guarded = call.path(path);
  const all = await SessionChanges.under(await (await call.session({ mustExist: true })).sandbox(), guarded);
  const files = all.changes.filter(({ base, now }) => [base, now].some((side) => side && side.kind !== 'd'));
  const large = files.filter(({ base, now }) => Math.max(base?.size ?? 0, now?.size ?? 0) > MAX_FILE_BYTES);
  const left = [
    ...all.skipped,
    ...large.map(({ name }) => ({ path: name, reason: 'is over 16 MB: use `pymcp apply` or `pymcp cp`' })),
  ];
  const notices =
    left.length > 0 ? [`Left out: ${listed(left.map(({ path, reason }) => `${path} (${reason})`))}.`] : [];
  async function* patches(): AsyncGenerator<Buffer> {
    for (const change of files) {
      if (large.includes(change)) continue;
      const sides = await all.sides(change, MAX_FILE_BYTES);
      if (!sides) throw new PymcpError('history_damaged', `The baseline of ${change.name} is no longer kept.`);
      yield await gitPatch(change.name, ...sides);
    }
  }
  await pipeline(patches(), open([...all.notices, ...notices]));
  return ok({});
}
