import { type JSX, render } from 'preact';
import { formatBytes, pageData } from './format.ts';
import './upload.css';
import { DropZone, usePageDrop } from './uploads/drop-zone.tsx';
import { Progress } from './uploads/progress.tsx';

const { session, folder, leftMs, maxMb } = pageData<{
  session: string;
  folder: string;
  leftMs: number;
  maxMb: number;
}>();
const link = `${location.origin}${location.pathname.replace(/(\/links\/\w+).*$/, '$1')}/`;
const until = new Date(Date.now() + leftMs).toLocaleTimeString([], { timeStyle: 'short' });

const destination = { urlOf: (name: string) => link + name };

function Page(): JSX.Element {
  usePageDrop(destination);
  return (
    <main>
      <h1>Give your assistant some files</h1>
      <p class="soft">
        They go to {folder === '.' ? 'the workspace' : <code>{folder}</code>} of the session <code>{session}</code>,
        which holds up to {formatBytes(maxMb * 2 ** 20)}. Nothing there is replaced. Begin before {until}.
      </p>
      <DropZone destination={destination} />
      <Progress then="Go back to your chat, and say so." />
      <p class="soft">
        From a terminal: <code>curl -T FILE {link}</code>
      </p>
    </main>
  );
}

render(<Page />, document.body.appendChild(document.createElement('div')));
