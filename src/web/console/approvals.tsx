import type { JSX } from 'preact';
import type { ApprovalRow } from '../../server/console/shapes.ts';
import { type Loaded } from '../hooks.ts';
import { useLoaded } from './hooks.ts';
import { Empty, Headings, Loading, Person, Status, Time } from './parts.tsx';

export type Waiting = Loaded<{ items: ApprovalRow[] }>;

/** Each session's requests in the order in which they would run. The session that has waited longest comes first. */
export function bySession(items: ApprovalRow[]): ApprovalRow[][] {
  const groups = new Map<string, ApprovalRow[]>();
  for (const row of items.toSorted((a, b) => a.asked - b.asked)) {
    const key = row.session === undefined ? row.id : `${row.principal}/${row.session}`;
    groups.set(key, [...(groups.get(key) ?? []), row]);
  }
  return [...groups.values()].map((rows) => rows.toSorted((a, b) => a.sent - b.sent));
}

export function Approvals({ loaded }: { loaded: Waiting }): JSX.Element {
  return (
    <>
      <div class="heading">
        <h1>Approvals</h1>
      </div>
      <Loading of={loaded}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty title="Nothing is waiting">
              Requests come here when the policy has <code>preset: strict</code> and <code>approvals.by: console</code>.
            </Empty>
          ) : (
            bySession(items).map((rows) => <Steps key={rows[0]?.id} rows={rows} />)
          )
        }
      </Loading>
      <Closed />
    </>
  );
}

function Steps({ rows }: { rows: ApprovalRow[] }): JSX.Element {
  const { session, principal = '', name } = rows[0] ?? {};
  return (
    <section>
      <div class="heading">
        <h2>{session ?? 'A sandbox of its own'}</h2>
        <Person id={principal} name={name} />
        {rows.length > 1 && (
          <div class="actions">
            <a class="button" href={`#/approvals/${rows.map(({ id }) => id).join('/')}`}>
              Review all {rows.length}
            </a>
          </div>
        )}
      </div>
      <table class="requests">
        <Headings of={['Step', 'What', 'Asked', 'Lapses']} />
        <tbody>
          {rows.map(({ id, tool, summary, asked, expires }, at) => (
            <tr key={id}>
              <th scope="row">
                {at + 1}. <a href={`#/approvals/${id}`}>{tool}</a>
              </th>
              <td class="summary">
                <code>{summary.replace(`${tool} `, '')}</code>
              </td>
              <td class="soft" data-label="Asked">
                <Time at={asked} />
              </td>
              <td class="soft" data-label="Lapses">
                <Time at={expires} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

function Closed(): JSX.Element | null {
  const { value } = useLoaded<{ items: ApprovalRow[] }>('approvals?closed', 3000);
  if (!value?.items.length) return null;
  return (
    <section>
      <div class="heading">
        <h2>Decided</h2>
      </div>
      <table class="requests">
        <Headings of={['Request', 'What', 'From', 'Answer', 'By', 'When']} />
        <tbody>
          {value.items
            .toSorted((a, b) => (b.closed ?? 0) - (a.closed ?? 0))
            .map(({ id, tool, summary, principal, name, state, decidedBy, reason, closed = 0, status, next }) => (
              <tr key={id}>
                <th scope="row">
                  <a href={`#/approvals/${id}`}>{tool}</a>
                </th>
                <td class="summary">
                  <code>{summary.replace(`${tool} `, '')}</code>
                </td>
                <td data-label="From">
                  <Person id={principal} name={name} />
                </td>
                <td>
                  <Status value={state} /> <bdi>{reason}</bdi>
                  {state === 'allowed' && (next ? 'but asked again' : status && status !== 'ok' && `then ${status}`)}
                </td>
                <td data-label="By">{decidedBy && <Person id={decidedBy.principal} name={decidedBy.name} />}</td>
                <td class="soft">
                  <Time at={closed} />
                </td>
              </tr>
            ))}
        </tbody>
      </table>
    </section>
  );
}
