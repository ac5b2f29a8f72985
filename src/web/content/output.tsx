import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import { DataTable } from './data-table.tsx';
import { withTables } from './tables.ts';

/** Text whose columns are made of spaces or bars scrolls sideways, since wrapping would break them. */
export function PlainText({ text }: { text: string }): JSX.Element {
  const isAligned = (text.match(/^.*?(\S {2,}\S|[│┆|]).*$/gm)?.length ?? 0) > 1;
  return (
    <pre class={isAligned ? 'output aligned' : 'output'} tabIndex={isAligned ? 0 : undefined}>
      {text}
    </pre>
  );
}

/** What code has printed, with each DataFrame as a table. */
export function Output({ text }: { text: string }): JSX.Element {
  const parts = useMemo(() => withTables(text), [text]);
  return (
    <>{parts.map((part) => (typeof part === 'string' ? <PlainText text={part} /> : <DataTable table={part} />))}</>
  );
}
