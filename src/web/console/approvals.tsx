import type { JSX } from 'preact';
import type { ApprovalRow } from '../../server/console/shapes.ts';
import type { Loaded } from './hooks.ts';
import { Empty, Loading, Time } from './parts.tsx';

export function Approvals({ loaded }: { loaded: Loaded<{ items: ApprovalRow[] }> }): JSX.Element {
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
            <table>
              <thead>
                <tr>
                  {['Request', 'From', 'Session', 'Asked', 'Lapses'].map((title) => (
                    <th scope="col">{title}</th>
                  ))}
                </tr>
              </thead>
              <tbody>
                {items
                  .toSorted((a, b) => a.asked - b.asked)
                  .map(({ id, tool, principal, session, asked, expires }) => (
                    <tr key={id}>
                      <th scope="row">
                        <a href={`#/approvals/${id}`}>{tool}</a>
                      </th>
                      <td>{principal}</td>
                      <td>{session ?? 'ephemeral'}</td>
                      <td class="soft">
                        <Time at={asked} />
                      </td>
                      <td class="soft">
                        <Time at={expires} />
                      </td>
                    </tr>
                  ))}
              </tbody>
            </table>
          )
        }
      </Loading>
    </>
  );
}
