import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';

// Colour only: every character stays a text node, in its place.

const KEYWORDS =
  'False|None|True|and|as|assert|async|await|break|class|continue|def|del|elif|else|except|finally|for|from|global|if|import|in|is|lambda|nonlocal|not|or|pass|raise|return|try|while|with|yield';
const TOKEN = new RegExp(
  String.raw`(#.*)|("""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?)|\b(${KEYWORDS})\b|\b(\d[\w.]*)|\b(\w+)(?=\()`,
  'g',
);
const KINDS = ['comment', 'string', 'keyword', 'number', 'function'];
const LONGEST = 30_000;

export function Code({ text }: { text: string }): JSX.Element {
  const pieces = useMemo(() => (text.length > LONGEST ? text : highlighted(text)), [text]);
  return <pre class="code">{pieces}</pre>;
}

function highlighted(text: string): (string | JSX.Element)[] {
  const pieces = [];
  let at = 0;
  for (const match of text.matchAll(TOKEN)) {
    pieces.push(text.slice(at, match.index), <span class={KINDS[match.slice(1).findIndex(Boolean)]}>{match[0]}</span>);
    at = match.index + match[0].length;
  }
  return [...pieces, text.slice(at)];
}

export function Diff({ path, diff }: { path: string; diff: string }): JSX.Element {
  const lines = diff
    .trimEnd()
    .replace(/^--- .*\n\+\+\+ .*\n/, '')
    .split('\n');
  return (
    <figure class="diff">
      <figcaption>{path}</figcaption>
      <pre>
        {lines.map((line) => (
          <span class={{ '+': 'added', '-': 'removed', '@': 'comment' }[line[0] ?? '']}>
            {line}
            {'\n'}
          </span>
        ))}
      </pre>
    </figure>
  );
}
