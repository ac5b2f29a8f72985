import type { ComponentChildren, JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { forPerson } from '../content/file-text.tsx';
import { type Failure, useAction, useAsync } from '../hooks.ts';
import { post, urlOf } from './api.ts';
import { Dialog, Loading, Problem } from './parts.tsx';

interface Props {
  session: string;
  path: string;
}

/** A browser says nothing of why a download has failed, so the server is asked first. */
async function download({ session, path }: Props): Promise<void> {
  await post(`sessions/${session}/find`, { path });
  const href = urlOf(`sessions/${session}/download`, { path });
  Object.assign(document.createElement('a'), { href, download: '' }).click();
}

/** `children` are the buttons beside it. */
export function Download({
  label,
  children,
  ...file
}: Props & { label: string; children: ComponentChildren }): JSX.Element {
  const { busy, problem, run } = useAction();
  return (
    <>
      <div class="actions">
        {children}
        <button type="button" aria-disabled={busy} onClick={() => run(() => download(file))}>
          {label}
        </button>
      </div>
      <Problem text={problem} />
    </>
  );
}

export function DeleteFile({ isFile, ...props }: Props & { isFile: boolean; onDone: () => void }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" class="quiet" onClick={() => setOpen(true)}>
        Delete this {isFile ? 'file' : 'folder'}
      </button>
      {isOpen && <Question {...props} onClose={() => setOpen(false)} />}
    </>
  );
}

function Question({
  session,
  path,
  onDone,
  onClose,
}: Props & { onDone: () => void; onClose: () => void }): JSX.Element {
  const route = useMemo(() => `sessions/${session}/remove?dialog=${Math.random()}`, [session]);
  const plan = useAsync(path, () => post<{ preview: string }>(route, { path, dry_run: true }));
  const confirm = (): Promise<void> =>
    post(route, { path, dry_run: false }).then(onDone, (failure: Failure) => {
      if (failure.code !== 'file_changed') throw failure;
      plan.reload();
      throw new Error('It has changed since you were shown this, so nothing was deleted. This is what is there now.');
    });
  return (
    <Dialog
      title={`Delete ${path}?`}
      verb="Delete"
      danger
      ready={plan.value !== undefined}
      action={useAction()}
      onConfirm={confirm}
      onClose={onClose}
    >
      <Loading of={plan}>{({ preview }) => <p>{preview.replace(/ \(list_directory .*?\)/, '')}</p>}</Loading>
      <p>You can take this back in the timeline.</p>
    </Dialog>
  );
}

/** Writes the session's notebook into its workspace, and downloads it. */
export function ExportNotebook({ session }: { session: string }): JSX.Element {
  const [{ busy, problem, run }, [said, say]] = [useAction(), useState('')];
  const write = async (): Promise<void> => {
    say('');
    const { path, notices } = await post<{ path: string; notices?: string[] }>(`sessions/${session}/notebook`);
    await download({ session, path });
    say(`${path} is in the workspace too. ${forPerson(notices?.map((notice) => notice.replaceAll('`', '')))}`);
  };
  return (
    <>
      <div class="actions above">
        <button type="button" aria-disabled={busy} onClick={() => run(write)}>
          Download as a notebook
        </button>
      </div>
      <Problem text={problem} />
      {said && (
        <p role="status" class="banner">
          {said}
        </p>
      )}
    </>
  );
}
