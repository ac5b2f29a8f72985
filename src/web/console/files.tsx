import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { formatBytes } from '../format.ts';
import { useAsync } from '../hooks.ts';
import { DropZone } from '../uploads/drop-zone.tsx';
import type { Destination } from '../uploads/queue.ts';
import { CSRF, post, urlOf } from './api.ts';
import { DeleteFile, Download } from './file-actions.tsx';
import { useFollowing, useWorkspaceVersion } from './hooks.ts';
import { Empty, Headings, Loading, More, Time } from './parts.tsx';
import { Preview } from './preview.tsx';

interface Listing {
  entries: { path: string; type: string; size: number; modified: string }[];
  next_cursor?: string;
}

interface Props {
  session: string;
  path: string[];
  isFile: boolean;
  /** It changes when a process that outlasts its call writes. */
  diskUse: number | undefined;
}

export function fileLink(session: string, path: string, view = 'file'): string {
  return `#/sessions/${session}/${view}/${path.split('/').map(encodeURIComponent).join('/')}`;
}

export function destinationIn(session: string, path: string): Destination {
  return {
    headers: CSRF,
    urlOf: (name, replaces) =>
      `${urlOf(`sessions/${session}/upload`, { path: path || '.', replace: replaces ? 1 : undefined })}&name=${name}`,
  };
}

export function Files({ session, path: parts, isFile, diskUse }: Props): JSX.Element {
  const path = parts.join('/') || '.';
  const version = `${useWorkspaceVersion(session)} ${diskUse}`;
  const crumbs = useRef<HTMLElement>(null);
  // The link that was followed has gone, and the keyboard would have to start again at the top.
  useEffect(() => {
    if (document.activeElement === document.body) crumbs.current?.focus();
  }, [path]);
  const toParent = (): void => void (location.hash = fileLink(session, parts.slice(0, -1).join('/'), 'files'));
  const View = isFile ? Preview : Folder;
  return (
    <>
      <div class="heading">
        <nav class="crumbs" aria-label="Path" ref={crumbs} tabIndex={-1}>
          <a href={fileLink(session, '', 'files')}>workspace</a>
          {parts.map((part, at) =>
            at === parts.length - 1 ? (
              <bdi>{part}</bdi>
            ) : (
              <a href={fileLink(session, parts.slice(0, at + 1).join('/'), 'files')}>
                <bdi>{part}</bdi>
              </a>
            ),
          )}
        </nav>
        <Download key={path} session={session} path={path} label={isFile ? 'Download' : 'Download all'}>
          {parts.length > 0 && <DeleteFile session={session} path={path} isFile={isFile} onDone={toParent} />}
        </Download>
      </div>
      <View key={path} session={session} path={path} version={version} />
    </>
  );
}

function Folder({ session, path, version }: { session: string; path: string; version: string }): JSX.Element {
  const [pages, setPages] = useState(1);
  const listing = useAsync(path, async () => {
    const all: Listing = { entries: [] };
    for (let page = 0; page === 0 || (page < pages && all.next_cursor); page++) {
      const { entries, next_cursor } = await post<Listing>(`sessions/${session}/list`, {
        path,
        cursor: all.next_cursor,
      });
      Object.assign(all, { entries: [...all.entries, ...entries], next_cursor });
    }
    return all;
  });
  useFollowing(listing, `${version} ${pages}`);
  return (
    <>
      <Loading of={listing}>
        {({ entries, next_cursor }) =>
          entries.length === 0 ? (
            <Empty title="This folder is empty" />
          ) : (
            <>
              <table class="files">
                <Headings of={['Name', 'Size', 'Modified']} />
                <tbody>
                  {entries.map(({ path, type, size, modified }) => (
                    <tr key={path}>
                      <th scope="row">
                        <a href={fileLink(session, path, type === 'directory' ? 'files' : 'file')}>
                          <bdi>{path.split('/').at(-1)}</bdi>
                          {type === 'directory' && '/'}
                        </a>
                      </th>
                      <td class="soft">
                        {type === 'file' ? formatBytes(size) : type === 'directory' ? 'folder' : type}
                      </td>
                      <td class="soft">
                        <Time at={modified} />
                      </td>
                    </tr>
                  ))}
                </tbody>
              </table>
              {next_cursor && <More label="Show more" load={async () => setPages(pages + 1)} />}
            </>
          )
        }
      </Loading>
      <DropZone destination={destinationIn(session, path)} />
    </>
  );
}
