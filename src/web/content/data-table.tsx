import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { isNumeric, sorted, type Table } from './tables.ts';

/** It scrolls within its place, and a heading sorts it: up, down, and as it was. */
export function DataTable({ table }: { table: Table }): JSX.Element {
  const [order, setOrder] = useState<[column: number, direction: 1 | -1]>();
  const kinds = useMemo(() => table.head.map((_, at) => (isNumeric(table, at) ? 'numeric' : undefined)), [table]);
  const rows = useMemo(() => (order ? sorted(table, ...order) : table.rows), [table, order]);
  const sortBy = (at: number): void => setOrder(order?.[0] !== at ? [at, 1] : order[1] === 1 ? [at, -1] : undefined);
  return (
    <figure class="data">
      <div tabIndex={0}>
        <table>
          <thead>
            <tr>
              {table.head.map((title, at) => (
                <th
                  scope="col"
                  class={kinds[at]}
                  aria-sort={order?.[0] === at ? (order[1] === 1 ? 'ascending' : 'descending') : undefined}
                >
                  <button type="button" onClick={() => sortBy(at)}>
                    {title.trim() || '#'}
                  </button>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row) => (
              <tr>
                {kinds.map((kind, at) => (
                  <td class={kind}>{row ? row[at] : '…'}</td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <figcaption>
        {table.note} {order && !table.isWhole && <b>Only those are sorted.</b>}
      </figcaption>
    </figure>
  );
}
