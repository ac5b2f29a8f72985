import type { JSX } from 'preact';
import type { SessionRow } from '../../server/console/shapes.ts';
import { useAction } from '../hooks.ts';
import { post, withQuery } from './api.ts';

export function OpenedHosts({ row, onChange }: { row: SessionRow; onChange: () => void }): JSX.Element | null {
  const { run, problem } = useAction();
  const revoke = (host: string): void =>
    run(() => post(withQuery(`sessions/${row.name}/revoke`, { owner: row.owner }), { host }).finally(onChange));
  if (!row.allowed_hosts) return null;
  return (
    <ul class="opened-hosts" aria-label={`Hosts that are open for ${row.name}`}>
      {row.allowed_hosts.map(({ host, expires }) => (
        <li key={host}>
          <span>
            <code>{host}</code> is open until{' '}
            <time dateTime={expires}>
              {new Date(expires).toLocaleString([], { weekday: 'short', hour: 'numeric', minute: '2-digit' })}
            </time>
          </span>
          <button type="button" class="quiet" aria-label={`Take back ${host}`} onClick={() => revoke(host)}>
            Take back
          </button>
        </li>
      ))}
      {problem && <li role="alert">{problem}</li>}
    </ul>
  );
}
