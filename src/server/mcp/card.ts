import type { CallToolResult, ClientCapabilities, ReadResourceResult } from '@modelcontextprotocol/server';
import type { Answer } from '../../core/outcome.ts';
import type { Tool } from '../../tools/define.ts';
import { readForCardTool, showTool } from '../../tools/show.ts';

// The MCP App that `show` puts in the chat. Its page is src/web/card.tsx.

export const CARD_URI = 'ui://pymcp/card.html';
const MEDIA_TYPE = 'text/html;profile=mcp-app';
/** For a host that sets no policy of its own. The card's frames inherit it. */
const POLICY =
  "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline' data:; img-src data: blob:; font-src data:; media-src data:; form-action 'none'; base-uri 'none'";

export const cardTools: Tool[] = [showTool, readForCardTool];

export function showsCards({ extensions }: ClientCapabilities = {}): boolean {
  const declared = extensions?.['io.modelcontextprotocol/ui'] as { mimeTypes?: unknown } | undefined;
  return declared !== undefined && (!Array.isArray(declared.mimeTypes) || declared.mimeTypes.includes(MEDIA_TYPE));
}

export function isForCard(tool: Tool): boolean {
  return tool === readForCardTool;
}

/** By default a host lets a card call every tool. Ours may call only the one that reads. */
export function cardMetaOf(tool: Tool): { ui: object } {
  return {
    ui: { visibility: [isForCard(tool) ? 'app' : 'model'], ...(tool === showTool && { resourceUri: CARD_URI }) },
  };
}

/** No model reads it, so its content need not be there twice. */
export function resultForCard({ result }: Answer): CallToolResult {
  return {
    content: [{ type: 'text', text: result.status }],
    structuredContent: result,
    isError: result.status !== 'ok',
  };
}

export async function readCard(): Promise<ReadResourceResult> {
  const { script, style } = await (await import('../http/pages.ts')).builtPage('card');
  const text = `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="content-security-policy" content="${POLICY}"><title>pymcp</title><style>${style}</style>
<body><script type="module">${script}</script></body></html>`;
  return { contents: [{ uri: CARD_URI, mimeType: MEDIA_TYPE, text, _meta: { ui: { prefersBorder: true } } }] };
}
