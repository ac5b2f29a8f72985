import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { counted, formatBytes } from '../format.ts';
import { queue, type Upload } from './queue.ts';

const LISTED = 50;
const ORDER = ['failed', 'sending', 'waiting', 'done'];

/** `then` is said once all have arrived. `inConsole`, files may be replaced, and only what needs a look is listed. */
export function Progress({ then, inConsole }: { then: string; inConsole?: boolean }): JSX.Element {
  const [, redraw] = useState({});
  useEffect(() => {
    const listener = (): void => redraw({});
    queue.listeners.add(listener);
    return () => void queue.listeners.delete(listener);
  }, []);
  const { uploads, busy, problem } = queue;
  const having = (wanted: string): Upload[] => uploads.filter(({ state }) => state === wanted);
  const [done, failed] = [having('done'), having('failed')];
  const taken = inConsole ? failed.filter(({ isTaken }) => isTaken) : [];
  const sum = (size: (upload: Upload) => number): number => uploads.reduce((all, each) => all + size(each), 0);
  const [sent, total] = [sum((each) => each.sent), sum(({ state, file }) => (state === 'failed' ? 0 : file.size))];
  const arrived = `${amountOf(done)} ${done.length === 1 ? 'has' : 'have'} arrived`;
  const ending = failed.length > 0 ? `${arrived}, and ${failed.length} did not.` : `${arrived}. ${then}`;
  const shown = ORDER.slice(0, inConsole ? 2 : 4).flatMap((wanted) => having(wanted).slice(0, LISTED));
  return (
    <section aria-label="Uploads" class="upload-progress" tabIndex={-1}>
      {problem && (
        <p role="alert" class="problem">
          {problem}
        </p>
      )}
      <p role="status" class="upload-status">
        {uploads.length > 0 &&
          (busy ? `Uploading: ${done.length} of ${counted(uploads.length, 'file')}. Keep this page open.` : ending)}
      </p>
      {busy && <progress aria-label="Progress" max={total || 1} value={sent} />}
      {!busy && (
        <div onClick={({ currentTarget }) => currentTarget.parentElement?.focus()}>
          {failed.some(({ retryable }) => retryable) && (
            <button type="button" onClick={() => queue.retry('retryable')}>
              Try again
            </button>
          )}
          {taken.length > 0 && (
            <button type="button" onClick={() => queue.retry('isTaken')}>
              Replace {counted(taken.length, 'file')}
            </button>
          )}
          {inConsole && (uploads.length > 0 || problem) && (
            <button type="button" onClick={() => queue.clear()}>
              Dismiss
            </button>
          )}
        </div>
      )}
      <ul class="uploads">
        {shown.slice(0, LISTED).map(({ name, file, state, sent, problem }) => (
          <li class={state}>
            <bdi>{name}</bdi>
            <span>
              {state === 'failed'
                ? problem
                : state === 'sending'
                  ? `${formatBytes(sent)} of ${formatBytes(file.size)}`
                  : `${formatBytes(file.size)}${state === 'done' ? ' ✓' : ''}`}
            </span>
          </li>
        ))}
      </ul>
    </section>
  );
}

function amountOf(uploads: Upload[]): string {
  const folders = uploads.filter(({ name }) => name.endsWith('/')).length;
  return `${counted(uploads.length - folders, 'file')}${folders > 0 ? ` and ${counted(folders, 'empty folder')}` : ''}`;
}
