import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { SessionRow } from '../../server/console/shapes.ts';
import { useAction } from '../hooks.ts';
import { page, post, withQuery } from './api.ts';
import { Dialog } from './parts.tsx';

type Verb = 'Stop' | 'Fork' | 'Delete';

interface Props {
  row: Pick<SessionRow, 'name' | 'owner' | 'owner_name' | 'state'>;
  onChange: () => void;
}

export function SessionActions({ row, onChange }: Props): JSX.Element {
  const [open, setOpen] = useState<Verb>();
  const verbs = [row.state !== 'stopped' && 'Stop', row.owner === page.visitor?.principal && 'Fork', 'Delete'].filter(
    Boolean,
  ) as Verb[];
  return (
    <div class="actions">
      {verbs.map((verb) => (
        <button key={verb} type="button" class="quiet" aria-label={`${verb} ${row.name}`} onClick={() => setOpen(verb)}>
          {verb}
        </button>
      ))}
      {open && <Question verb={open} row={row} onChange={onChange} onClose={() => setOpen(undefined)} />}
    </div>
  );
}

function Question({
  verb,
  row: { name, owner, owner_name },
  onChange,
  onClose,
}: Props & { verb: Verb; onClose: () => void }): JSX.Element {
  const [fork, setFork] = useState(`${name.slice(0, 59)}-fork`);
  const confirm = async (): Promise<void> => {
    const route = withQuery(`sessions/${name}/${verb.toLowerCase()}`, { owner });
    const done = await post<{ fork?: string }>(route, verb === 'Fork' ? { name: fork.trim() } : {});
    if (verb !== 'Stop') location.hash = done.fork ? `#/sessions/${done.fork}` : '#/sessions';
    onChange();
  };
  const whose = owner === page.visitor?.principal ? '' : ` of ${owner_name ? `${owner_name} (${owner})` : owner}`;
  return (
    <Dialog
      title={`${verb} ${name}${whose}?`}
      verb={verb}
      danger={verb === 'Delete'}
      action={useAction()}
      onConfirm={confirm}
      onClose={onClose}
    >
      {verb === 'Stop' && (
        <p>
          What is running ends, and what waits for approval is withdrawn. Files and saved variables stay, and the next
          call starts it again.
        </p>
      )}
      {verb === 'Delete' && <p>Its files, packages, variables and history go for good. This cannot be undone.</p>}
      {verb === 'Fork' && (
        <>
          <p>The fork has the same files, packages and variables, and goes its own way from here.</p>
          <label>
            Its name
            <input value={fork} required onInput={({ currentTarget }) => setFork(currentTarget.value)} />
          </label>
        </>
      )}
    </Dialog>
  );
}
