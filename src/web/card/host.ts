import { App, applyDocumentTheme, applyHostStyleVariables } from '@modelcontextprotocol/ext-apps';
import type * as card from '../../core/showing/read-for-card.ts';
import { formatBytes } from '../format.ts';

export type Content = card.Content & { size: number; notices?: string[] };

const MAX_BYTES = 32 << 20;

/** The chat around the card. It takes messages only from the window above, and so none from the card's own frames. */
export const host = new App({ name: 'pymcp', version: '1' });

host.addEventListener('hostcontextchanged', () => dispatchEvent(new Event('themechange')));
addEventListener('themechange', () => {
  const { theme, styles } = host.getHostContext() ?? {};
  if (theme) applyDocumentTheme(theme);
  if (styles?.variables) applyHostStyleVariables(styles.variables);
});

export async function read(session: string, as: string, source: string, offset = 0): Promise<Content> {
  const answer = await host.callServerTool({ name: 'read_for_card', arguments: { session, as, source, offset } });
  const result = answer.structuredContent as Content & { error?: { code: string; message: string } };
  if (result.error) throw Object.assign(new Error(result.error.message), { code: result.error.code });
  return result;
}

export async function readAsBase64(session: string, path: string): Promise<string> {
  const first = await read(session, 'bytes', path);
  if (first.size > MAX_BYTES)
    throw new Error(`A card takes a file of up to ${formatBytes(MAX_BYTES)}. Ask your assistant to export this one.`);
  let [whole, piece] = [first.content, first];
  while (piece.next_offset !== undefined) {
    piece = await read(session, 'bytes', path, piece.next_offset);
    if (piece.version !== first.version) throw new Error('The file changed while it was read. Try again.');
    whole += piece.content;
  }
  return whole;
}

export async function save(session: string, path: string): Promise<void> {
  if (!host.getHostCapabilities()?.downloadFile)
    throw new Error('This client cannot save from a card. Ask your assistant to export the file.');
  const uri = `file:///${encodeURIComponent(path.split('/').at(-1) ?? '')}`;
  const resource = { uri, mimeType: 'application/octet-stream', blob: await readAsBase64(session, path) };
  if ((await host.downloadFile({ contents: [{ type: 'resource', resource }] })).isError)
    throw new Error('The file was not saved.');
}
