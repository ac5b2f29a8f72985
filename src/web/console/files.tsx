import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { formatBytes } from '../format.ts';
import { DropZone } from '../uploads/drop-zone.tsx';
import { CSRF, post, urlOf } from './api.ts';
import { useAsync } from './hooks.ts';
import { Empty, Headings, Loading, More, Time } from './parts.tsx';
import { Preview } from './preview.tsx';

interface Listing {
  entries: { path: string; type: string; size: number; modified: string }[];
  next_cursor?: string;
}

export function fileLink(session: string, path: string, view = 'file'): string {
  return `#/sessions/${session}/${view}/${path.split('/').map(encodeURIComponent).join('/')}`;
}

export function Files({
  session,
  path: parts,
  isFile,
}: {
  session: string;
  path: string[];
  isFile: boolean;
}): JSX.Element {
  const path = parts.join('/') || '.';
  return (
    <>
      <div class="heading">
        <nav class="crumbs" aria-label="Path">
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
        <div class="actions">
          <a class="button" href={urlOf(`sessions/${session}/download`, { path })} download>
            {isFile ? 'Download' : 'Download all'}
          </a>
        </div>
      </div>
      {isFile ? (
        <Preview key={path} session={session} path={path} />
      ) : (
        <Folder key={path} session={session} path={path} />
      )}
    </>
  );
}

function Folder({ session, path }: { session: string; path: string }): JSX.Element {
  const list = (cursor?: string): Promise<Listing> => post(`sessions/${session}/list`, { path, cursor });
  const [later, setLater] = useState<Listing[]>([]);
  const first = useAsync(path, () => list());
  const destination = {
    headers: CSRF,
    urlOf: (name: string) => `${urlOf(`sessions/${session}/upload`, { path })}&name=${name}`,
  };
  return (
    <>
      <Loading of={first}>
        {(page) => {
          const entries = [page, ...later].flatMap((each) => each.entries);
          const cursor = (later.at(-1) ?? page).next_cursor;
          if (entries.length === 0) return <Empty title="This folder is empty" />;
          return (
            <>
              <table class="files">
                <Headings of={['Name', 'Size', 'Modified']} />
                <tbody>
                  {entries.map(({ path, type, size, modified }) => (
                    <tr>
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
              {cursor && <More label="Show more" load={async () => setLater([...later, await list(cursor)])} />}
            </>
          );
        }}
      </Loading>
      <DropZone
        destination={destination}
        then="The agent's next result names them."
        onDone={() => (setLater([]), first.reload())}
      />
    </>
  );
}
