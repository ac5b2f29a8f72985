import type { JSX } from 'preact';
import type { TimelineEntry } from '../../core/timeline/entry.ts';
import { counted } from '../format.ts';
import { dataUrlOf, hasChanges, Outcome, type Picture } from './outcome.tsx';
import { Status } from './parts.tsx';

export interface Trial {
  result: TimelineEntry & {
    preview?: string;
    diff?: string;
    exception?: { traceback: string };
    error?: { message: string };
    notices?: string[];
  };
  pictures: Picture[];
}

/** What an approver's dry run of a request has done. `isEarly` says that earlier calls have yet to run. */
export function DryRun({ result, pictures, isEarly }: Trial & { isEarly: boolean }): JSX.Element {
  const { status, preview, diff, exception, error, changes, notices = [] } = result;
  const diffs = diff ? [{ path: result.path ?? '', diff }] : result.diffs;
  const unshown = changes && diffs ? changes.counts.created + changes.counts.modified - diffs.length : 0;
  return (
    <section class="card" aria-live="polite">
      <div class="heading">
        <h2>Its dry run</h2>
        <Status value={status} />
      </div>
      <Outcome
        of={{ ...result, stdout: result.stdout ?? preview, problem: exception?.traceback ?? error?.message, diffs }}
        pictures={pictures.map(dataUrlOf)}
        whole
      />
      <p class="output soft">
        {isEarly && 'The calls before it have not run yet, so this ran without their work. '}
        {changes && !hasChanges(changes) && 'It changed no file. '}
        {unshown > 0 &&
          `There is no diff for ${counted(unshown, 'file')}: empty, binary or over 256 KB, or past 1,000 diffs or 1 MB of them. `}
        {notices.join(' ')} Nothing was kept, and there was no network. Hostile code can act otherwise in a real run.
      </p>
    </section>
  );
}
