import type { JSX } from 'preact';
import { useMemo, useRef, useState } from 'preact/hooks';
import type { TimelineEntry } from '../../core/timeline/entry.ts';
import { type Failure, useAction, useAsync } from '../hooks.ts';
import { post, urlOf } from './api.ts';
import { Code, Diff } from './code.tsx';
import { fileLink } from './files.tsx';
import { hasChanges, Outcome } from './outcome.tsx';
import { Dialog, Loading, Problem, Status, Time } from './parts.tsx';

interface Props {
  session: string;
  entry: TimelineEntry;
  /** With `files`, its variables were left as they are. */
  undone?: 'all' | 'files';
}

interface History {
  checkpoint?: number;
  has_variables: boolean;
  diffs: NonNullable<TimelineEntry['diffs']>;
}

/** Of each kind of change, in one preview. */
const LISTED = 100;

function historyOf({ session, entry: { id: ref } }: Props): Promise<History> {
  return post(`sessions/${session}/history`, { ref });
}

/** It is drawn again only when it has changed. */
export function CallCard(props: Props): JSX.Element {
  return useMemo(() => <Card {...props} />, [props.entry, props.undone]);
}

function Card(props: Props): JSX.Element {
  const { session, entry, undone } = props;
  const { id, tool, status, time, ms, path, code, dry_run, via, pictures, images = [], outputs, undoable } = entry;
  const sources = pictures
    ? Array.from({ length: pictures }, (_, at) => urlOf(`calls/${id}/pictures/${at}`))
    : images.map((image) => urlOf(`sessions/${session}/download`, { path: image }));
  const [goingBack, setGoingBack] = useState(false);
  const [showsDiffs, setShowsDiffs] = useState(false);
  const [cancel, card] = [useAction(), useRef<HTMLLIElement>(null)];
  const stop = (): void => {
    // The button goes when the call has ended.
    card.current?.focus({ preventScroll: true });
    cancel.run(() => post(`calls/${id}/cancel`));
  };
  const hasDiffs = undoable && !entry.diffs && (entry.changes ? hasChanges(entry.changes) : tool === 'write_file');
  return (
    <li class={`call ${status} ${undone ? 'undone' : ''}`} ref={card} tabIndex={-1}>
      <div class="heading">
        <h2>{tool}</h2>
        {path && <bdi class="path">{path}</bdi>}
        <Status value={status} />
        {dry_run && <span class="status active">dry run</span>}
        {undone && <span class="status plain">{undone === 'all' ? 'undone' : 'files undone'}</span>}
        <span class="soft">
          <Time at={time} />
          {ms !== undefined && ` · ${ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`}`}
          {via === 'console' && ' · from the console'}
        </span>
        <div class="actions">
          {status === 'waiting' && <a href="#/approvals">See the request</a>}
          {(status === 'running' || status === 'waiting') && (
            <button type="button" aria-disabled={cancel.busy} onClick={stop}>
              Cancel
            </button>
          )}
          {hasDiffs && (
            <button type="button" class="quiet" aria-expanded={showsDiffs} onClick={() => setShowsDiffs(!showsDiffs)}>
              Diff
            </button>
          )}
          {undoable && (
            <button type="button" class="quiet" onClick={() => setGoingBack(true)}>
              Go back to before this
            </button>
          )}
        </div>
      </div>
      <Problem text={cancel.problem} />
      {code && <Code text={code} />}
      <Outcome of={entry} pictures={sources} />
      {entry.note && <p class="output soft">{entry.note}</p>}
      {outputs?.map((output) => (
        <p class="output">
          <a href={fileLink(session, output.path)}>{output.path}</a>
        </p>
      ))}
      {showsDiffs && <Diffs {...props} />}
      {goingBack && <GoBack {...props} onClose={() => setGoingBack(false)} />}
    </li>
  );
}

function Diffs(props: Props): JSX.Element {
  return (
    <Loading of={useAsync(props.entry.id, () => historyOf(props))}>
      {({ diffs }) =>
        diffs.length > 0 ? (
          diffs.map((each) => <Diff {...each} />)
        ) : (
          <p class="output soft">There is no change to a short text file to show.</p>
        )
      }
    </Loading>
  );
}

function GoBack({ onClose, ...props }: Props & { onClose: () => void }): JSX.Element {
  // Until the person chooses, they are rewound if the call has set them.
  const [chosen, setVariables] = useState<boolean>();
  const [[round, offset], setView] = useState([0, 0]);
  // The server holds this dialog's approval to the last preview that it gave this dialog.
  const path = useMemo(() => `sessions/${props.session}/undo?dialog=${Math.random()}`, [props.session]);
  const plan = useAsync(`${chosen} ${round} ${offset}`, async () => {
    const { checkpoint, has_variables } = await historyOf(props);
    const variables = chosen ?? has_variables;
    if (!checkpoint) throw new Error('This call changed nothing, or the history no longer reaches back to it.');
    return {
      ...(await post<Pick<TimelineEntry, 'changes'> & { preview: string }>(path, {
        checkpoint,
        variables,
        offset,
        dry_run: true,
      })),
      checkpoint,
      variables,
    };
  });
  const variables = chosen ?? plan.value?.variables ?? props.entry.tool === 'execute_python';
  const confirm = (): Promise<unknown> =>
    post(path, { checkpoint: plan.value?.checkpoint, variables, dry_run: false }).catch((failure: Failure) => {
      if (failure.code !== 'file_changed') throw failure;
      setView([round + 1, 0]);
      throw new Error(
        'The session has changed since you were shown this, so nothing was done. This is what it would do now.',
      );
    });
  return (
    <Dialog
      title="Go back to before this call?"
      verb="Go back"
      ready={plan.value !== undefined}
      action={useAction()}
      onConfirm={confirm}
      onClose={onClose}
    >
      <p>This call and all later ones are taken back. That can be undone in its turn.</p>
      <label class="check">
        <input type="checkbox" checked={variables} onChange={() => setVariables(!variables)} /> Rewind the variables too
      </label>
      <Loading of={plan}>
        {({ preview, changes }) => (
          <div class="card">
            <p class="output">{preview}</p>
            <Outcome of={{ changes }} />
            {changes && Math.max(changes.created.length, changes.modified.length, changes.deleted.length) >= LISTED && (
              <button type="button" class="more" onClick={() => setView([round, offset + LISTED])}>
                Show the next {LISTED}
              </button>
            )}
          </div>
        )}
      </Loading>
    </Dialog>
  );
}
