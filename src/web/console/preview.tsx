import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { formatBytes } from '../format.ts';
import { post, urlOf } from './api.ts';
import { Code } from './code.tsx';
import { useAsync } from './hooks.ts';
import { dataUrlOf, type Picture } from './outcome.tsx';
import { Empty, Loading } from './parts.tsx';

interface Props {
  session: string;
  path: string;
}

interface Content {
  content: string;
  size: number;
  pages?: number;
  next_offset?: number;
  pictures: Picture[];
}

export function Preview(props: Props): JSX.Element {
  return /\.(html?|svg)$/i.test(props.path) ? <Frame {...props} /> : <Read {...props} />;
}

function Frame({ session, path }: Props): JSX.Element {
  const [scripts, setScripts] = useState(false);
  return (
    <>
      {!scripts && (
        <p class="banner">
          <span>
            The sandbox made this page, so its scripts are off. They cannot reach the console, but a hostile one may
            find a way to send the page's content out.
          </span>
          <button type="button" onClick={() => setScripts(true)}>
            Run its scripts
          </button>
        </p>
      )}
      <iframe
        key={scripts}
        title={`Preview of ${path}`}
        sandbox={scripts ? 'allow-scripts' : ''}
        src={urlOf(`sessions/${session}/frame`, { path, scripts: scripts ? 1 : undefined })}
      />
    </>
  );
}

function Read({ session, path }: Props): JSX.Element {
  const [page, setPage] = useState(/\.pdf$/i.test(path) ? 1 : undefined);
  const loaded = useAsync(String(page), () => post<Content>(`sessions/${session}/read`, { path, page }));
  if (loaded.failure?.code === 'binary_file')
    return <Empty title="There is no preview of this file">{loaded.failure.message}</Empty>;
  return (
    <Loading of={loaded}>
      {({ content, size, pages = 0, next_offset, pictures: [picture] }) => (
        <div class="card">
          {page && pages > 1 && (
            <p class="output actions">
              <button type="button" disabled={page === 1} onClick={() => setPage(page - 1)}>
                Previous
              </button>
              Page {page} of {pages}
              <button type="button" disabled={page === pages} onClick={() => setPage(page + 1)}>
                Next
              </button>
            </p>
          )}
          {picture ? (
            <img class="plot" src={dataUrlOf(picture)} alt={path} />
          ) : /\.py$/i.test(path) ? (
            <Code text={content} />
          ) : (
            <pre class="output">{content || 'The file is empty.'}</pre>
          )}
          {next_offset && !picture && (
            <p class="output soft">This is the beginning of {formatBytes(size)}. Download it for the rest.</p>
          )}
        </div>
      )}
    </Loading>
  );
}
