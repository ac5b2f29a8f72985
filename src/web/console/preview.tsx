import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { FileText, forPerson } from '../content/file-text.tsx';
import { formatBytes } from '../format.ts';
import { useAsync } from '../hooks.ts';
import { post, urlOf } from './api.ts';
import { Code } from './code.tsx';
import { useFollowing } from './hooks.ts';
import { dataUrlOf, type Picture, Plot } from './outcome.tsx';
import { Empty, Loading } from './parts.tsx';

interface Props {
  session: string;
  path: string;
  /** It changes when the workspace may have. */
  version: string;
}

interface Content {
  content: string;
  size: number;
  pages?: number;
  next_offset?: number;
  pictures: Picture[];
  notices?: string[];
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

function Read({ session, path, version }: Props): JSX.Element {
  const [page, setPage] = useState(/\.pdf$/i.test(path) ? 1 : undefined);
  // The last page stays until the next is there, so that its buttons keep the focus.
  const loaded = useAsync(path, async () => ({
    ...(await post<Content>(`sessions/${session}/read`, { path, page })),
    shown: page,
  }));
  useFollowing(loaded, `${version} ${page}`);
  if (loaded.failure?.code === 'binary_file')
    return <Empty title="There is no preview of this file">{loaded.failure.message}</Empty>;
  return (
    <Loading of={loaded}>
      {({ content, size, pages = 0, next_offset, notices, shown, pictures: [picture] }) => (
        <div class="card">
          {page && pages > 1 && (
            <p class="output actions">
              <button type="button" aria-disabled={page === 1} onClick={() => setPage(Math.max(1, page - 1))}>
                Previous
              </button>
              <span role="status">
                Page {shown} of {pages}
              </span>
              <button type="button" aria-disabled={page === pages} onClick={() => setPage(Math.min(pages, page + 1))}>
                Next
              </button>
            </p>
          )}
          {picture ? (
            <img class="plot" src={dataUrlOf(picture)} alt={path} />
          ) : /\.py$/i.test(path) ? (
            <Code text={content} />
          ) : (
            <FileText
              path={path}
              text={content}
              isCut={next_offset !== undefined}
              pictureOf={(named, alt) => (
                <Plot src={urlOf(`sessions/${session}/download`, { path: named })} alt={alt} />
              )}
            />
          )}
          {!picture && forPerson(notices) && <p class="output soft">{forPerson(notices)}</p>}
          {next_offset && !picture && (
            <p class="output soft">This is the beginning of {formatBytes(size)}. Download it for the rest.</p>
          )}
        </div>
      )}
    </Loading>
  );
}
