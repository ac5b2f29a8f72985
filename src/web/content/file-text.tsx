import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import { DataTable } from './data-table.tsx';
import { Markdown, type PictureOf } from './markdown.tsx';
import { PlainText } from './output.tsx';
import { csvTable } from './tables.ts';

interface Props {
  path: string;
  text: string;
  /** It is only the file's beginning. */
  isCut: boolean;
  pictureOf: PictureOf;
}

/** A CSV file as a table, Markdown as formatted text, and the rest as it is. */
export function FileText({ path, text, isCut, pictureOf }: Props): JSX.Element {
  const isCsv = /\.[ct]sv$/i.test(path);
  const table = useMemo(() => (isCsv ? csvTable(text, isCut) : undefined), [text]);
  if (table) return <DataTable table={table} />;
  if (text && /\.(md|markdown)$/i.test(path)) return <Markdown text={text} path={path} pictureOf={pictureOf} />;
  return (
    <>
      {isCsv && text.trim() && (
        <p class="output soft">It is shown as text, as a quote is not closed or it is too wide.</p>
      )}
      <PlainText text={text || 'The file is empty.'} />
    </>
  );
}

/** Of a reader's notices, the part that a person can use. The rest tells a model which argument to pass. */
export function forPerson(notices: string[] = []): string {
  return notices
    .flatMap((notice) => notice.split(/(?<=\.) /))
    .filter((sentence) => !/`|read_file/.test(sentence))
    .join(' ');
}
