import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { SessionRow } from '../../server/console/shapes.ts';
import { counted, formatBytes } from '../format.ts';
import { page } from './api.ts';
import { useLoaded } from './hooks.ts';
import { OpenedHosts } from './opened-hosts.tsx';
import { Empty, Headings, Loading, Person, Status, Time } from './parts.tsx';
import { SessionActions } from './session-actions.tsx';

const PAGE = 50;

export function Sessions(): JSX.Element {
  const loaded = useLoaded<{ items: SessionRow[] }>('sessions', 3000);
  const [[filter, shown], setView] = useState<[string, number]>(['', PAGE]);
  const all = loaded.value?.items ?? [];
  const found = all.filter(({ name, owner, owner_name = '', state, summary = '' }) =>
    `${name} ${owner} ${owner_name} ${state} ${summary}`.toLowerCase().includes(filter.toLowerCase()),
  );
  return (
    <>
      <div class="heading">
        <h1>Sessions</h1>
        {all.length > 0 && (
          <>
            <span class="soft" role="status">
              {counted(found.length, 'session')}, {found.filter(({ state }) => state !== 'stopped').length} running
            </span>
            <input
              type="search"
              aria-label="Filter sessions"
              placeholder="Filter"
              onInput={({ currentTarget }) => setView([currentTarget.value, PAGE])}
            />
          </>
        )}
      </div>
      <Loading of={loaded}>
        {() =>
          found.length === 0 ? (
            <Empty title={all.length === 0 ? 'No sessions yet' : 'No session matches'}>
              {all.length === 0 && 'One appears here as soon as an agent runs some code.'}
            </Empty>
          ) : (
            <table class="sessions">
              <Headings of={['Session', 'Owner', 'State', 'Memory', 'Disk', 'Last used', 'Actions']} />
              <tbody>
                {found.slice(0, shown).map((row) => (
                  <Row key={`${row.owner}/${row.name}`} row={row} onChange={loaded.reload} />
                ))}
              </tbody>
            </table>
          )
        }
      </Loading>
      {found.length > shown && (
        <button type="button" class="more" onClick={() => setView([filter, shown + 2 * PAGE])}>
          Show more
        </button>
      )}
    </>
  );
}

function Row({ row, onChange }: { row: SessionRow; onChange: () => void }): JSX.Element {
  const { name, owner, state, last_used } = row;
  return (
    <tr>
      <th scope="row">
        {owner === page.visitor?.principal ? <a href={`#/sessions/${name}`}>{name}</a> : name}
        {row.summary && <bdi class="summary">{row.summary}</bdi>}
        <OpenedHosts row={row} onChange={onChange} />
      </th>
      <td>
        <Person id={owner} name={row.owner_name} />
      </td>
      <td>
        <Status value={state} />
      </td>
      <td>
        <Usage row={row} kind="memory" />
      </td>
      <td>
        <Usage row={row} kind="disk" />
      </td>
      <td class="soft">
        <Time at={last_used} />
      </td>
      <td>
        <SessionActions row={row} onChange={onChange} />
      </td>
    </tr>
  );
}

export function Usage({
  row: { usage, limits },
  kind,
}: {
  row: SessionRow;
  kind: 'memory' | 'disk';
}): JSX.Element | null {
  if (!usage || !limits) return null;
  const [used, most] = [usage[`${kind}_mb`], limits[`${kind}_mb`]];
  return (
    <span class="usage">
      <progress aria-label={`Use of ${kind}`} class={used > most * 0.8 ? 'high' : ''} value={used} max={most} />
      <span>
        <span class="kind">{kind} </span>
        {formatBytes(Math.ceil(used) * 2 ** 20)} of {formatBytes(most * 2 ** 20)}
      </span>
    </span>
  );
}
