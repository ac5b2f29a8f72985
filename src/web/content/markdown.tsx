import MarkdownIt, { type Token } from 'markdown-it';
import { type ComponentChild, h, type JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import { DataTable } from './data-table.tsx';
import { PlainText } from './output.tsx';

// A sandbox wrote it. So it becomes text in a few kinds of element: its HTML stays text, and a link only shows its address.

/** Draws a picture that the file names by a path. */
export type PictureOf = (path: string, alt: string) => ComponentChild;

interface Node {
  token: Token;
  children: Node[];
}

const parser = new MarkdownIt();

export function Markdown({ text, path, pictureOf }: { text: string; path: string; pictureOf: PictureOf }): JSX.Element {
  const nodes = useMemo(() => treeOf(parser.parse(text, {})), [text]);
  const draw = (node: Node): ComponentChild => {
    const { type, tag, content, hidden } = node.token;
    const attribute = (name: string): string => String(node.token.attrGet(name) ?? '');
    if (type === 'table_open') return <DataTable table={tableOf(node)} />;
    if (type === 'fence' || type === 'code_block') return <PlainText text={content} />;
    if (type === 'code_inline') return <code>{content}</code>;
    if (type === 'softbreak') return ' ';
    if (type === 'image') {
      const address = new URL(
        attribute('src'),
        `file:///workspace/${path.split('/').map(encodeURIComponent).join('/')}`,
      );
      if (address.protocol === 'data:') return <img class="plot" src={address.href} alt={content} />;
      if (address.protocol !== 'file:' || address.host)
        return `[A picture from the web is not loaded: ${address.href}]`;
      return pictureOf(parser.normalizeLinkText(address.pathname), content);
    }
    const children = node.children.map(draw);
    if (type === 'link_open')
      return textOf(node) === attribute('href') ? children : [children, ` (${attribute('href')})`];
    if (hidden || type === 'inline') return children;
    if (!tag) return content;
    // The page has a first heading of its own.
    const name = type === 'heading_open' ? `h${Math.min(6, Number(tag[1]) + 1)}` : tag;
    return h(name, { start: attribute('start') || undefined }, children);
  };
  return <div class="markdown">{nodes.map(draw)}</div>;
}

function treeOf(tokens: Token[]): Node[] {
  const open: Node[][] = [[]];
  for (const token of tokens) {
    if (token.nesting < 0) open.pop();
    else {
      const node = { token, children: treeOf(token.children ?? []) };
      open.at(-1)?.push(node);
      if (token.nesting > 0) open.push(node.children);
    }
  }
  return open[0] ?? [];
}

function textOf({ token, children }: Node): string {
  return children.length > 0 ? children.map(textOf).join('') : token.content;
}

function tableOf({ children: sections }: Node): Parameters<typeof DataTable>[0]['table'] {
  const [head = [], ...rows] = sections.flatMap(({ children }) => children.map((row) => row.children.map(textOf)));
  return { head, rows, note: '', isWhole: true };
}
