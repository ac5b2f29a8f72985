import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useId, useRef } from 'preact/hooks';
import { type Action, type Loaded, useAction } from '../hooks.ts';

// Small pieces that every page uses.

const TONES: Record<string, string> = {
  ok: 'good',
  allowed: 'good',
  idle: 'good',
  busy: 'active',
  running: 'active',
  waiting: 'warn',
  asked: 'warn',
  needs_confirmation: 'warn',
  cancelled: 'plain',
  stopped: 'plain',
  begun: 'plain',
  lapsed: 'plain',
  withdrawn: 'plain',
  signed_out: 'plain',
  'dry run': 'active',
  'not verified': 'warn',
};

export function Status({ value }: { value: string }): JSX.Element {
  return <span class={`status ${TONES[value] ?? 'bad'}`}>{value.replaceAll('_', ' ')}</span>;
}

/** People choose their own names, so the id always stands beside one. */
export function Person({ id, name }: { id: string; name?: string }): JSX.Element {
  return (
    <span class="person">
      <bdi>{name || id}</bdi> {name && <span class="soft">{id}</span>}
    </span>
  );
}

export function Time({ at }: { at: number | string }): JSX.Element {
  const date = new Date(at);
  const isToday = date.toDateString() === new Date().toDateString();
  return (
    <time dateTime={date.toJSON()} title={date.toLocaleString()}>
      {date.toLocaleString([], isToday ? { timeStyle: 'medium' } : { dateStyle: 'medium', timeStyle: 'short' })}
    </time>
  );
}

export function Problem({ text, retry }: { text: string | undefined; retry?: () => void }): JSX.Element | null {
  if (!text) return null;
  return (
    <p role="alert" class="banner bad">
      <span>{text}</span>{' '}
      {retry && (
        <button type="button" onClick={retry}>
          Try again
        </button>
      )}
    </p>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

/** What has been loaded, or that it is loading, or why it could not be. */
export function Loading<T>({
  of,
  children,
}: {
  of: Loaded<T>;
  children: (value: T) => ComponentChildren;
}): JSX.Element {
  return (
    <>
      <Problem text={of.failure?.message} retry={of.reload} />
      {of.value !== undefined
        ? children(of.value)
        : !of.failure && (
            <p role="status" class="loading">
              Loading…
            </p>
          )}
    </>
  );
}

interface DialogProps {
  title: string;
  /** The label of the button that goes ahead. */
  verb: string;
  danger?: boolean;
  ready?: boolean;
  action: Action;
  onConfirm: () => Promise<unknown>;
  onClose: () => void;
  children: ComponentChildren;
}

export function Dialog({
  title,
  verb,
  danger,
  ready = true,
  action,
  onConfirm,
  onClose,
  children,
}: DialogProps): JSX.Element {
  const [dialog, id] = [useRef<HTMLDialogElement>(null), useId()];
  const close = (): void => dialog.current?.close();
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <form onSubmit={(event) => (event.preventDefault(), action.run(() => onConfirm().then(close)))}>
        <h2 id={id}>{title}</h2>
        {children}
        <Problem text={action.problem} />
        <div class="actions">
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button type="submit" class={danger ? 'danger' : 'primary'} disabled={!ready} aria-disabled={action.busy}>
            {action.busy ? 'Working…' : verb}
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** The button for the next page of a list. */
export function More({ label, load }: { label: string; load: () => Promise<unknown> }): JSX.Element {
  const { busy, problem, run } = useAction();
  return (
    <>
      <Problem text={problem} />
      <button type="button" class="more" aria-disabled={busy} onClick={() => run(load)}>
        {busy ? 'Loading…' : label}
      </button>
    </>
  );
}

export function Headings({ of }: { of: string[] }): JSX.Element {
  return (
    <thead>
      <tr>
        {of.map((title) => (
          <th scope="col">{title}</th>
        ))}
      </tr>
    </thead>
  );
}
