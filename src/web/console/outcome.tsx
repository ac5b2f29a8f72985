import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { TimelineEntry } from '../../core/timeline/entry.ts';
import { Output } from '../content/output.tsx';
import { Diff } from './code.tsx';

type Shown = Pick<TimelineEntry, 'stdout' | 'stderr' | 'result' | 'problem' | 'diffs' | 'changes' | 'reached'>;

const KINDS = ['created', 'modified', 'deleted'] as const;
const LISTED = 12;

/** What a call, or a dry run, has put out and changed. */
export function Outcome({
  of,
  pictures = [],
  whole,
}: {
  of: Shown;
  pictures?: string[];
  whole?: boolean;
}): JSX.Element {
  const { stdout, stderr, result, problem, diffs, changes, reached } = of;
  return (
    <>
      {[stdout, result].map((text) => text && <Output text={text} />)}
      {stderr && <pre class="output soft">{stderr}</pre>}
      {problem && <pre class="output problem">{problem}</pre>}
      {pictures.map((src, at) => (
        <Plot key={src} src={src} alt={`Figure ${at + 1}`} />
      ))}
      {(hasChanges(changes) || reached) && (
        <ul class="chips">
          {KINDS.map((kind) => {
            const [paths = [], count = 0] = [
              changes?.[kind].slice(0, whole ? Infinity : LISTED),
              changes?.counts[kind],
            ];
            return [...paths, ...(count > paths.length ? [`${count} in all`] : [])].map((path) => (
              <Chip kind={kind} text={path} />
            ));
          })}
          {[...(reached?.hosts ?? []), ...(reached?.tools ?? [])].map((name) => (
            <Chip kind="reached" text={name} />
          ))}
        </ul>
      )}
      {diffs?.map((each) => (
        <Diff {...each} />
      ))}
    </>
  );
}

export function Plot({ src, alt }: { src: string; alt: string }): JSX.Element {
  const [isGone, setGone] = useState(false);
  if (isGone)
    return <span class="output soft">[This picture is no longer in the workspace, or cannot be shown: {alt}]</span>;
  return <img class="plot" src={src} alt={alt} loading="lazy" onError={() => setGone(true)} />;
}

export function hasChanges(changes: Shown['changes']): boolean {
  return KINDS.some((kind) => changes?.counts[kind]);
}

function Chip({ kind, text }: { kind: string; text: string }): JSX.Element {
  return (
    <li class={kind}>
      <b>{kind}</b> <bdi>{text}</bdi>
    </li>
  );
}

export interface Picture {
  mimeType: string;
  data: string;
}

export function dataUrlOf({ mimeType, data }: Picture): string {
  return `data:${mimeType};base64,${data}`;
}
