import type { ComponentChildren, JSX } from 'preact';
import { FileText, forPerson } from '../content/file-text.tsx';
import { Output } from '../content/output.tsx';
import { formatBytes } from '../format.ts';
import { type Loaded, useAction, useAsync } from '../hooks.ts';
import { Chart } from './chart.tsx';
import { read, readAsBase64, save } from './host.ts';

export interface ShownFields {
  session: string;
  files: string[];
  execution?: string;
}

type FileProps = { session: string; path: string };

const PICTURE = /\.(png|jpe?g|gif|webp|svg)$/i;

export function Shown({ session, files, execution }: ShownFields): JSX.Element {
  return (
    <>
      {execution && <Printed session={session} execution={execution} />}
      {files.map((path) => (
        <File key={path} session={session} path={path} />
      ))}
    </>
  );
}

function Once<T>({ of, children }: { of: Loaded<T>; children: (value: T) => ComponentChildren }): JSX.Element {
  if (of.value !== undefined) return <>{children(of.value)}</>;
  return <span class="output soft">{of.failure?.message ?? 'Loading…'}</span>;
}

function Printed({ session, execution }: { session: string; execution: string }): JSX.Element {
  return (
    <Once of={useAsync(execution, () => read(session, 'output', execution))}>
      {({ content }) => <Output text={content} />}
    </Once>
  );
}

function File(props: FileProps): JSX.Element {
  const [{ session, path }, saving] = [props, useAction()];
  const View = PICTURE.test(path) ? Picture : /\.html?$/i.test(path) ? Page : Text;
  // pymcp's own name for an output says nothing.
  const title = path.startsWith('.pymcp/') ? (View === Picture ? 'Picture' : 'Output') : path;
  return (
    <section>
      <header>
        <bdi>{title}</bdi>
        <button
          type="button"
          aria-label={`Save ${title}`}
          aria-disabled={saving.busy}
          onClick={() => saving.run(() => save(session, path))}
        >
          Save
        </button>
      </header>
      {saving.problem && (
        <p role="alert" class="output problem">
          {saving.problem}
        </p>
      )}
      <View {...props} />
    </section>
  );
}

function Picture({ session, path, alt = path }: FileProps & { alt?: string }): JSX.Element {
  // A browser tells the other kinds by their bytes. As a picture, a drawing runs no script.
  const type = /\.svg$/i.test(path) ? 'image/svg+xml' : 'image/png';
  return (
    <Once of={useAsync(path, () => readAsBase64(session, path))}>
      {(data) => <img class="plot" src={`data:${type};base64,${data}`} alt={alt} />}
    </Once>
  );
}

function Text({ session, path }: FileProps): JSX.Element {
  return (
    <Once of={useAsync(path, () => read(session, 'text', path))}>
      {({ content, next_offset, size, notices }) => (
        <>
          <div class="text" tabIndex={0}>
            <FileText
              path={path}
              text={content}
              isCut={next_offset !== undefined}
              pictureOf={(named, alt) => <Picture session={session} path={named} alt={alt} />}
            />
          </div>
          <Note text={`${next_offset ? `This is the beginning of ${formatBytes(size)}. ` : ''}${forPerson(notices)}`} />
        </>
      )}
    </Once>
  );
}

function Page({ session, path }: FileProps): JSX.Element {
  return (
    <Once of={useAsync(path, () => read(session, 'page', path))}>
      {({ content, charts = [], notices }) => {
        const { body } = new DOMParser().parseFromString(content, 'text/html');
        const hasContent = Boolean(body.textContent.trim() || body.querySelector('img, svg, table'));
        const lacksScripts = charts.length === 0 && /<script/i.test(content);
        return (
          <>
            {hasContent && <iframe class="page" title={path} sandbox="" srcdoc={content} />}
            {charts.map((call) => (
              <Chart call={call} />
            ))}
            <Note
              text={`${lacksScripts ? 'Its scripts do not run here. Save it to see all of it. ' : ''}${forPerson(notices)}`}
            />
          </>
        );
      }}
    </Once>
  );
}

function Note({ text }: { text: string }): JSX.Element | null {
  return text ? <p class="output soft">{text}</p> : null;
}
