import type { JSX } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { chosen, dropped, type Picked } from './picked-files.ts';
import { type Destination, queue } from './queue.ts';
import './drop-zone.css';

/** The whole page takes a drop. Without that, a file that is dropped beside the mark would take the page's place. */
export function usePageDrop(destination: Destination | undefined): void {
  useEffect(() => {
    const ending = new AbortController();
    const on = (name: 'dragover' | 'dragleave' | 'drop', then?: (files: DataTransfer) => void): void => {
      const listener = (event: DragEvent): void => {
        if (!event.dataTransfer?.types.includes('Files')) return;
        event.preventDefault();
        document.body.classList.toggle('dropping', name === 'dragover' && destination !== undefined);
        then?.(event.dataTransfer);
      };
      addEventListener(name, listener, { signal: ending.signal });
    };
    on('dragover');
    on('dragleave');
    on('drop', (files) => {
      if (!destination) return queue.refuse('Open a session first, and drop the files there.');
      dropped(files).then(
        (picked) => queue.add(picked, destination),
        () => queue.refuse('The browser could not read that.'),
      );
    });
    return () => ending.abort();
  }, [destination?.urlOf('', false)]);
}

export function DropZone({ destination }: { destination: Destination }): JSX.Element {
  const add = (files: Picked[]): void => queue.add(files, destination);
  return (
    <section aria-label="Upload" class="drop-zone">
      <p>Drop files or a folder anywhere on this page</p>
      <Picker label="Choose files" onPick={add} />
      <Picker label="Choose a folder" onPick={add} folder />
    </section>
  );
}

function Picker({
  label,
  folder,
  onPick,
}: {
  label: string;
  folder?: boolean;
  onPick: (files: Picked[]) => void;
}): JSX.Element {
  const input = useRef<HTMLInputElement>(null);
  const onChange = ({ currentTarget }: { currentTarget: HTMLInputElement }): void => {
    onPick(chosen(currentTarget));
    currentTarget.value = '';
  };
  return (
    <>
      <button type="button" onClick={() => input.current?.click()}>
        {label}
      </button>
      <input ref={input} type="file" hidden multiple onChange={onChange} {...(folder && { webkitdirectory: true })} />
    </>
  );
}
