import type { JSX } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { counted, formatBytes } from '../format.ts';
import { chosen, dropped, type Picked } from './picked-files.ts';
import { type Destination, type Upload, UploadQueue } from './queue.ts';
import './drop-zone.css';

interface Props {
  destination: Destination;
  /** What is said once all have arrived. */
  then?: string;
  onDone?: () => void;
}

const LISTED = 50;
const ORDER = ['failed', 'sending', 'waiting', 'done'];

export function DropZone({ destination, then = '', onDone }: Props): JSX.Element {
  const [, redraw] = useState({});
  const [isOver, setOver] = useState(false);
  const [problem, setProblem] = useState('');
  const queue = useMemo(() => new UploadQueue(() => redraw({})), []);
  const add = (files: Picked[]): void => {
    setProblem(files.length === 0 ? 'There was no file in that.' : '');
    queue.add(files, destination);
  };
  useEffect(() => {
    const warn = (event: Event): void => event.preventDefault();
    if (queue.busy) addEventListener('beforeunload', warn);
    else if (queue.uploads.length > 0) onDone?.();
    return () => removeEventListener('beforeunload', warn);
  }, [queue.busy]);
  const onDrop = (event: DragEvent): void => {
    event.preventDefault();
    setOver(false);
    if (event.dataTransfer) dropped(event.dataTransfer).then(add, () => setProblem('The browser could not read that.'));
  };
  return (
    <section aria-label="Upload">
      <div
        class={isOver ? 'drop-zone over' : 'drop-zone'}
        onDragOver={(event) => (event.preventDefault(), setOver(true))}
        onDragLeave={() => setOver(false)}
        onDrop={onDrop}
      >
        <p>Drop files or a folder here</p>
        <Picker label="Choose files" onPick={add} />
        <Picker label="Choose a folder" onPick={add} folder />
      </div>
      {problem && (
        <p role="alert" class="problem">
          {problem}
        </p>
      )}
      <Progress queue={queue} then={then} />
    </section>
  );
}

function Picker({
  label,
  folder,
  onPick,
}: {
  label: string;
  folder?: boolean;
  onPick: (files: Picked[]) => void;
}): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  const onChange = ({ currentTarget }: { currentTarget: HTMLInputElement }): void => {
    onPick(chosen(currentTarget));
    currentTarget.value = '';
  };
  return (
    <>
      <button type="button" onClick={() => input.current?.click()}>
        {label}
      </button>
      <input ref={input} type="file" hidden multiple onChange={onChange} {...(folder && { webkitdirectory: true })} />
    </>
  );
}

function Progress({ queue, then }: { queue: UploadQueue; then: string }): JSX.Element {
  const { uploads, busy } = queue;
  const [done = [], failed = []] = ['done', 'failed'].map((wanted) => uploads.filter(({ state }) => state === wanted));
  const sum = (size: (upload: Upload) => number): number => uploads.reduce((all, each) => all + size(each), 0);
  const [sent, total] = [sum((each) => each.sent), sum(({ state, file }) => (state === 'failed' ? 0 : file.size))];
  const arrived = `${counted(done.length, 'file')} ${done.length === 1 ? 'has' : 'have'} arrived`;
  const ending = failed.length > 0 ? `${arrived}, and ${failed.length} did not.` : `${arrived}. ${then}`;
  const shown = ORDER.flatMap((wanted) => uploads.filter(({ state }) => state === wanted).slice(0, LISTED)).slice(
    0,
    LISTED,
  );
  return (
    <>
      <p role="status" class="upload-status">
        {uploads.length > 0 && (busy ? `Uploading: ${done.length} of ${counted(uploads.length, 'file')}` : ending)}
      </p>
      {busy && <progress aria-label="Progress" max={total || 1} value={sent} />}
      {!busy && failed.some(({ retryable }) => retryable) && (
        <button type="button" onClick={() => queue.retry()}>
          Try again
        </button>
      )}
      <ul class="uploads">
        {shown.map(({ name, file, state, sent, problem }) => (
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
    </>
  );
}
