import type { JSX } from 'preact';
import { Person, Status, Time } from './parts.tsx';

export type AuditEntry = Record<string, unknown> & Record<'time' | 'event' | 'outcome' | 'verified', string>;

const SHOWN_APART = new Set(
  'format time event principal principal_name session tool outcome dry_run verified prev seq hash oldest_file'.split(
    ' ',
  ),
);
const MARKS: Record<string, string> = { failed: 'fails verification', 'after a break': 'not verified' };
const BRIEF = 200;

const text = (value: unknown = ''): string => (typeof value === 'string' ? value : JSON.stringify(value));

export function Line({ entry }: { entry: AuditEntry }): JSX.Element {
  const details = Object.entries(entry).filter(
    ([key]) => !SHOWN_APART.has(key) && !/^(owner|approver)_name$/.test(key),
  );
  return (
    <tr class={entry.verified === 'failed' ? 'broken' : undefined}>
      <td class="soft">
        {entry.time && <Time at={entry.time} />}{' '}
        {MARKS[entry.verified] && <Status value={MARKS[entry.verified] ?? ''} />}
      </td>
      <td>{'principal' in entry && <Person id={text(entry.principal)} name={text(entry.principal_name)} />}</td>
      <td>{text(entry.session)}</td>
      <td>
        {entry.event === 'call' ? '' : `${text(entry.event)} `}
        {text(entry.tool)} {entry.dry_run === true && <Status value="dry run" />}
      </td>
      <td>
        <Status value={text(entry.outcome)} />
      </td>
      <td class="details">
        {details.map(([key, value]) =>
          key === 'approver' || key === 'owner' ? (
            <span>
              {/* Whoever starts a dry run has approved nothing by it. */}
              <span class="soft">
                {key === 'approver' && entry.dry_run && entry.via === 'console' ? 'tried by' : key}
              </span>{' '}
              <Person id={text(value)} name={text(entry[`${key}_name`])} />{' '}
            </span>
          ) : (
            <Detail name={key} value={Array.isArray(value) ? value.map(text).join('\n') : text(value)} />
          ),
        )}
      </td>
    </tr>
  );
}

function Detail({ name, value }: { name: string; value: string }): JSX.Element {
  const label = <span class="soft">{name}</span>;
  if (value.length > BRIEF || value.includes('\n'))
    return (
      <details>
        <summary>
          {label} <bdi>{value.slice(0, 80)}…</bdi>
        </summary>
        <pre>{value}</pre>
      </details>
    );
  return (
    <span>
      {label} <bdi>{/^[0-9a-f]{64}$/.test(value) ? value.slice(0, 12) : value}</bdi>{' '}
    </span>
  );
}
