import type { JSX } from 'preact';
import type { SessionRow } from '../../server/console/shapes.ts';
import { page, withQuery } from './api.ts';
import { Files } from './files.tsx';
import { useLoaded } from './hooks.ts';
import { OpenedHosts } from './opened-hosts.tsx';
import { Empty, Loading, Status } from './parts.tsx';
import { SessionActions } from './session-actions.tsx';
import { Usage } from './sessions.tsx';
import { Timeline } from './timeline.tsx';

export function Session({ name, route: [view, ...path] }: { name: string; route: string[] }): JSX.Element {
  const loaded = useLoaded<{ items: SessionRow[] }>(withQuery('sessions', { name }), 3000);
  const row = loaded.value?.items.find(({ owner }) => owner === page.visitor?.principal);
  const inFiles = view === 'files' || view === 'file';
  return (
    <>
      <div class="heading">
        <h1>{name}</h1>
        {row && (
          <>
            <Status value={row.state} />
            <Usage row={row} kind="memory" />
            <Usage row={row} kind="disk" />
            <SessionActions row={row} onChange={loaded.reload} />
          </>
        )}
      </div>
      {row && <OpenedHosts row={row} onChange={loaded.reload} />}
      <Loading of={loaded}>
        {() =>
          row ? (
            <>
              <nav class="tabs" aria-label="Session">
                <a href={`#/sessions/${name}`} aria-current={inFiles ? undefined : 'page'}>
                  Timeline
                </a>
                <a href={`#/sessions/${name}/files`} aria-current={inFiles ? 'page' : undefined}>
                  Files
                </a>
              </nav>
              {inFiles ? (
                <Files session={name} path={path} isFile={view === 'file'} diskUse={row.usage?.disk_mb} />
              ) : (
                <Timeline session={name} />
              )}
            </>
          ) : (
            <Empty title="You have no session of this name">
              It may have been deleted. <a href="#/sessions">See all sessions</a>.
            </Empty>
          )
        }
      </Loading>
    </>
  );
}
